"""The preloaded library's side of the world: see `sandbox/preload/world.h`."""

import ctypes

SleepHook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64)


class _World(ctypes.Structure):
    _fields_ = (
        ("now_ns", ctypes.c_int64),
        ("seed", ctypes.c_uint8 * 32),
        ("sleep", SleepHook),
        ("thread", ctypes.c_int64),
    )


_process = ctypes.PyDLL(None)
world = _World.in_dll(_process, "golem_world")
enter = _process.golem_enter
number_method_wrappers = _process.golem_number_method_wrappers
type_modified = _process.PyType_Modified
