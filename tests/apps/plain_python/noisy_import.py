"""Its import reads clocks and draws entropy."""

import os
import time

DURATION = -time.perf_counter() + time.perf_counter()
STAMPS = [(time.time(), os.urandom(8)) for _ in range(50)]
