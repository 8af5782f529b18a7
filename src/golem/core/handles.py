"""Ids of promises, webhooks and streams. Each is signed with its owner's seed: knowing one is
proof of having been given it.
"""

import base64
import hmac
import re
import struct
from typing import Literal, NamedTuple

Kind = Literal["promise", "webhook", "stream"]

_LAYOUT = struct.Struct(">qIq16s")
_STREAM_REFERENCE = re.compile(rb'"\$stream"\s*:\s*"([\w-]{48})"')


class Handle(NamedTuple):
    owner: int
    """The id of the owner's row in the store."""
    operation: int
    position: int
    """The index of the turn that opened it."""


def sign(kind: Kind, handle: Handle, seed: bytes) -> str:
    signature = hmac.digest(seed, f"{kind} {tuple(handle)}".encode(), "sha256")
    return base64.urlsafe_b64encode(_LAYOUT.pack(*handle, signature)).decode()


def read_unchecked(text: str) -> Handle | None:
    """Says whose seed to check it with."""
    try:
        return Handle(*_LAYOUT.unpack(base64.urlsafe_b64decode(text[:100]))[:3])
    except (ValueError, struct.error):
        return None


def stream_owners(json: bytes) -> set[int]:
    """Whose streams a value refers to. Unchecked, so it must grant no access."""
    found = (read_unchecked(text.decode()) for text in _STREAM_REFERENCE.findall(json))
    return {handle.owner for handle in found if handle}


def is_genuine(kind: Kind, text: str, handle: Handle, seed: bytes) -> bool:
    return hmac.compare_digest(text.encode(), sign(kind, handle, seed).encode())
