import copy
import datetime
import io
import logging
import os
import pickle
import time
import zoneinfo

import pydantic
from case import Case

import golem

_began = time.time()
while time.time() < _began + 0.02:
    pass
time.sleep(3600)
IMPORT_SECONDS, IMPORTED_AT = time.time() - _began, time.monotonic()


class Stamped(pydantic.BaseModel):
    at: float = pydantic.Field(default_factory=time.time)
    on: datetime.datetime = pydantic.Field(default_factory=datetime.datetime.now)


class Stopwatch:
    read, draw = time.monotonic, os.urandom


@golem.agent
class Clocks(Case):
    def wall_clocks(self):
        stamped = Stamped()
        return [
            time.time(),
            time.time_ns() / 1e9,
            time.clock_gettime(time.CLOCK_REALTIME),
            time.mktime(time.localtime()),
            datetime.datetime.now().timestamp(),
            datetime.datetime.now(datetime.UTC).timestamp(),
            stamped.at,
            stamped.on.timestamp(),
        ]

    def import_time(self):
        return IMPORT_SECONDS, time.monotonic() - IMPORTED_AT

    def spin(self, clock: str, seconds: float):
        read = vars(time).get(clock) or (lambda: datetime.datetime.now().timestamp())
        began, spins = read(), 0
        while read() < began + seconds:
            spins += 1
        return spins

    def durations(self):
        first, second = time.perf_counter(), time.perf_counter()
        sum(range(3_000_000))
        computed = time.perf_counter()
        time.sleep(0.03)
        return second - first, computed - second, time.perf_counter() - computed

    def zones(self):
        summer = 1_720_000_000
        seen = [
            datetime.datetime.fromtimestamp(summer).astimezone().isoformat(),
            datetime.datetime.fromtimestamp(summer, zoneinfo.ZoneInfo("Asia/Tokyo")).isoformat(),
        ]
        os.environ["TZ"] = "America/New_York"
        time.tzset()
        return [*seen, time.strftime("%H:%M %Z", time.localtime(summer))]

    def like_built_ins(self):
        return [
            Stopwatch().read() > 0,
            len(Stopwatch().draw(4)) == 4,
            time.time.__name__ == "time",
            copy.deepcopy(time.time) is time.time,
            pickle.loads(pickle.dumps(time.sleep)) is time.sleep,
        ]

    def log_line(self):
        handler = logging.StreamHandler(stream := io.StringIO())
        handler.setFormatter(logging.Formatter("%(created)f|%(asctime)s|%(thread)d|%(process)d"))
        handler.handle(logging.makeLogRecord({}))
        return stream.getvalue()

    def consumed_by(self, activity: str):
        """How many clock reads and draws it takes, which no public interface shows."""
        from golem.guest import clock, entropy

        activities = {
            "logging": lambda: logging.warning("a new line"),
            "import": lambda: 1 / __import__("noisy_import").DURATION,
            "both": lambda: (time.time(), os.urandom(1)),
        }
        reads, draws = clock._reads, entropy._main._draws
        activities[activity]()
        return clock._reads - reads, entropy._main._draws - draws
