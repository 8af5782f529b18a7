"""An atomic region's last run was not interrupted. Its keys and calls are checked like any."""

from golem.protocol.oplog import Rewound, Suspended, Turn
from simulation.steps.regions import RanRegion

_DEFAULT_RETRIES = 3


def no_region_resumes_after_a_crash(evidence):
    """Unless it was suspended at the time, which a crash does not disturb."""
    for ran in evidence.notes(RanRegion):
        entries = evidence.oplog_of[ran.agent].of_kind(Turn | Suspended)
        for died, up in evidence.world.outages:
            if ran.began < died and up <= ran.ended:
                last = [entry for entry in entries if entry.at <= died][-1]
                if isinstance(last, Turn):
                    yield f"{ran} spans a crash of the server"


def crashes_leave_the_count_of_attempts(evidence):
    for ran in evidence.notes(RanRegion):
        retries = sum(
            entry.operation == ran.operation and entry.reason.startswith("Declined")
            for entry in evidence.oplog_of[ran.agent].of_kind(Rewound)
        )
        if retries != (_DEFAULT_RETRIES if ran.raises else 0):
            yield f"{ran} was retried {retries} times for its exception"


CHECKS = [no_region_resumes_after_a_crash, crashes_leave_the_count_of_attempts]
