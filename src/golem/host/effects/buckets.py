"""Key-value and blob buckets. A write and its answer share a commit, so it happens once."""

import re

from golem.core.authority import Access
from golem.host.errors import Refused
from golem.host.operations import Job
from golem.protocol.deployment import NAME_PATTERN
from golem.protocol.limits import MAX_PAYLOAD_BYTES, format_bytes
from golem.protocol.stores import MAX_BUCKET_KEY_BYTES, Listed, ListKeys, ReadKey, Stored, WriteKey
from golem.store.buckets import BucketTable, Place


def _place(request: ReadKey | WriteKey | ListKeys, job: Job, verb: str) -> Place:
    bucket, key = request.bucket, request.key
    if not re.match(NAME_PATTERN, bucket.name):
        raise Refused("A bucket's name has up to 64 letters, digits, `.`, `_` and `-`.")
    if len(key.encode()) > MAX_BUCKET_KEY_BYTES:
        raise Refused(f"A key may have at most {MAX_BUCKET_KEY_BYTES} bytes.")
    if not job.agent.authorize(Access(bucket.kind, verb, f"{bucket.name}.{key}")):
        raise Refused(
            f"No card lets this agent {verb} in the bucket {bucket.name}.", "UNAUTHORIZED"
        )
    return Place(*job.scope, bucket.kind, bucket.name, key)


class Buckets:
    def __init__(self, table: BucketTable) -> None:
        self._table = table

    async def read(self, request: ReadKey, job: Job) -> None:
        if not 0 <= request.start <= (2**62 if request.end is None else request.end) <= 2**62:
            raise Refused("A range starts at 0 or later, and ends no sooner than it starts.")
        job.answer(
            self._table.read(_place(request, job, "read"), request.start, request.end), last=True
        )

    async def write(self, request: WriteKey, job: Job) -> None:
        place = _place(request, job, "delete" if request.value is None else "write")
        if len(request.value or b"") > MAX_PAYLOAD_BYTES:
            limit = format_bytes(MAX_PAYLOAD_BYTES)
            raise Refused(
                f"A value may be at most {limit}. Store it in parts.", "PAYLOAD_TOO_LARGE"
            )
        before: Stored = self._table.read(place, 0, 0)
        if job.is_open and request.if_version in (None, before.version):
            self._table.write(place, request.value)
        job.answer(before, last=True)

    async def list(self, request: ListKeys, job: Job) -> None:
        job.answer(
            Listed(await self._table.keys(_place(request, job, "list"), request.after)), last=True
        )
