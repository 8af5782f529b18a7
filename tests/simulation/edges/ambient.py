"""Takes clocks, entropy, addresses and the machine's free memory from the seed."""

import asyncio
import itertools


def install(world, patch):
    numbers = itertools.count()

    class NumberedEvent(asyncio.Event):
        """The host keeps sets of these, which would otherwise be ordered by address."""

        def __init__(self):
            super().__init__()
            self._number = next(numbers)

        def __hash__(self):
            return self._number

    patch.setattr("asyncio.Event", NumberedEvent)
    patch.setattr("time.monotonic", world.loop.time)
    patch.setattr("time.time_ns", lambda: world.now)
    patch.setattr("os.urandom", world.chance.randbytes)
    patch.setattr("random.random", world.chance.random)
    patch.setattr("golem.host.clock._ahead", 0)
    patch.setattr("golem.host.clock._sleepers", set())
    patch.setattr(
        "golem.host.residency._free_memory_share",
        lambda: 0.0 if world.strikes("memory pressure") else 1.0,
    )
