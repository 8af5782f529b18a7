import asyncio
import selectors
import time

from case import Case

import golem


@golem.agent
class Tasks(Case):
    async def _numbered(self, number):
        return number, await self._ask_async(number)

    def _tasks(self, count):
        return [asyncio.create_task(self._numbered(number)) for number in range(count)]

    async def gather(self, count: int):
        return await asyncio.gather(*self._tasks(count))

    async def as_completed(self, count: int):
        return [await task for task in asyncio.as_completed(self._tasks(count))]

    async def done_set(self, count: int):
        done, _ = await asyncio.wait(self._tasks(count))
        return [task.result() for task in done]

    async def task_group(self, count: int):
        finished = []

        async def work(number):
            finished.append(await self._numbered(number))

        async with asyncio.TaskGroup() as group:
            for number in range(count):
                group.create_task(work(number))
        return finished

    async def to_thread(self, count: int):
        calls = [asyncio.to_thread(lambda n=n: (n, self._ask(n))) for n in range(count)]
        return [await call for call in asyncio.as_completed(calls)]

    async def queue_and_semaphore(self, count: int):
        queue, room = asyncio.Queue(1), asyncio.Semaphore(3)

        async def produce(number):
            async with room:
                await queue.put(await self._numbered(number))

        async def consume():
            return [await queue.get() for _ in range(count)]

        return (await asyncio.gather(consume(), *map(produce, range(count))))[0]

    async def polling(self, count: int):
        tasks = self._tasks(count)
        while not all(task.done() for task in tasks):
            await asyncio.sleep(0)
        return [task.result() for task in tasks]

    def own_loop(self, count: int):
        return asyncio.run(self.as_completed(count))

    def loop_on_select(self, count: int):
        def new_loop():
            return asyncio.SelectorEventLoop(selectors.SelectSelector())

        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(self.as_completed(count))

    async def race(self):
        done, pending = await asyncio.wait(self._tasks(6), return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        return [task.result() for task in done]

    async def time_out(self, seconds: float):
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                await self._ask_async("anyone?", "/silent")
        except TimeoutError:
            return time.monotonic() - began

    async def failing_group(self):
        async def fail():
            raise LookupError(await self._ask_async("why"))

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
                sibling = group.create_task(self._ask_async("anyone?", "/silent"))
        except* LookupError as errors:
            reason = errors.exceptions[0].args[0]
        return reason, sibling.cancelled()

    async def leave_a_task(self):
        self.task = asyncio.create_task(self._ask_async("later"))

    async def collect_the_task(self):
        return await self.task
