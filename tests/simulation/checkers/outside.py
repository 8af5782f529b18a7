"""Promise 4: a request has one key, its response is one that was given, and downtime is free."""

from golem.protocol.network import HttpPart, NetworkFailure
from simulation.programs import MILLISECOND
from simulation.steps.http import Fetched

_CLOCK_SLACK = 20 * MILLISECOND
"""The host lets a millisecond pass in each pause."""


def each_request_has_its_own_key(evidence):
    owners = {}
    for label, visits in evidence.world.visits.items():
        if len({(visit.key, visit.body) for visit in visits}) > 1:
            yield f"{label} was resent under another key, or with another body"
        if (owner := owners.setdefault(visits[0].key, label)) != label:
            yield f"{label} and {owner} share a key"


def responses_are_genuine(evidence):
    for fetched in evidence.notes(Fetched):
        given = {visit.response for visit in evidence.world.visits.get(fetched.label, ())}
        if isinstance(fetched.ending, HttpPart):
            is_genuine = fetched.body in given and fetched.heads == 1
        else:
            is_genuine = any(response.startswith(fetched.body) for response in given or [b""])
        if not is_genuine:
            yield f"the web server gave {sorted(given)}, and the agent has {fetched}"
        has_cause = fetched.label in evidence.world.dropped or len(given) > 1
        if isinstance(fetched.ending, NetworkFailure) and not has_cause:
            yield f"nothing was dropped and nothing differed, and the agent has {fetched}"


def downtime_is_no_timeout(evidence):
    for fetched in evidence.notes(Fetched):
        waited = evidence.world.uptime(fetched.waiting_since, fetched.ended)
        if fetched.ending is None and waited < fetched.patience - _CLOCK_SLACK:
            yield f"{fetched} timed out after only {waited} ns with the server up"


CHECKS = [each_request_has_its_own_key, responses_are_genuine, downtime_is_no_timeout]
