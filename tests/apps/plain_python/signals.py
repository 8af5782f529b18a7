import _thread
import asyncio
import os
import signal
import threading
import time
import urllib.request

from case import Case

import golem


class Rang(Exception):
    pass


def ring(*_):
    raise Rang


@golem.agent
class Signals(Case):
    def alarm_during(self, activity: str):
        def spin():
            while time.time():
                pass

        activities = {
            "sleep": lambda: time.sleep(60),
            "request": lambda: urllib.request.urlopen(f"{self.url}/silent"),
            "lock": threading.Event().wait,
            "pause": signal.pause,
            "spin": spin,
        }
        signal.signal(signal.SIGALRM, ring)
        began = time.monotonic()
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            activities[activity]()
        except Rang:
            return time.monotonic() - began

    def cancelled_alarm(self):
        signal.signal(signal.SIGALRM, ring)
        signal.alarm(30)
        return signal.alarm(0), signal.alarm(0)

    def leave_an_alarm(self):
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    def is_sleep_interrupted(self):
        try:
            time.sleep(60)
        except Rang:
            return True

    async def loop_handler(self):
        rang = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGALRM, rang.set)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        return await rang.wait()

    def signal_self(self):
        order = []
        signal.signal(signal.SIGUSR1, lambda *_: order.append("handled"))
        for _ in range(20):
            os.kill(os.getpid(), signal.SIGUSR1)
            order.append("sent")
            signal.raise_signal(signal.SIGUSR1)
            order.append("sent")
        return order

    def interrupt_main(self):
        try:
            threading.Timer(0.01, _thread.interrupt_main).start()
            threading.Event().wait()
        except KeyboardInterrupt:
            return True
