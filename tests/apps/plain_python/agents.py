"""Ordinary Python that needs only the standard library."""

import clocks  # noqa: F401
import draws  # noqa: F401
import files  # noqa: F401
import identity  # noqa: F401
import refusals  # noqa: F401
import signals  # noqa: F401
import tasks  # noqa: F401
import threads  # noqa: F401
import wire  # noqa: F401
