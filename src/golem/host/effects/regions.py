"""Atomic regions. The state does the bookkeeping: see `core/rewinding.py`."""

from golem.host.operations import Job
from golem.protocol.messaging import BeginRegion, Opened, RegionFailed


async def begin(request: BeginRegion, job: Job) -> None:
    job.answer(Opened(""), last=False)


async def failed(request: RegionFailed, job: Job) -> None:
    """Runs the region again if a policy says so. Otherwise the exception goes on its way."""
    region = job.agent.state.region
    context = {
        "verb": "trap",
        "trap-type": "deterministic-trap",
        "exception-type": request.exception_type,
    }
    if region and (retry := job.decide(context, region.attempts)):
        job.agent.rewind(region.checkpoint, f"{request.exception_type}: {request.message}", retry)
    else:
        job.complete(None)
