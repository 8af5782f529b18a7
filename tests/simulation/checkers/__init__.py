"""Judges a finished run. The checkers use the disk and what was observed, never the host's state.

Three rules can only be judged at the moment, and are elsewhere: `World.saw` checks that what leaves
is on disk, the web server that a finished request is not resent, and the sandbox that a divergent
replay does not go on. `run.py` checks that all work finishes.
"""

from simulation.checkers import history, inside, outside, regions
from simulation.checkers.evidence import Evidence

CHECKERS = {
    "history": history.CHECKS,
    "inside": inside.CHECKS,
    "outside": outside.CHECKS,
    "regions": regions.CHECKS,
}
"""By rule. A check takes the evidence, and yields a sentence for each thing that is wrong."""

__all__ = ["CHECKERS", "Evidence"]
