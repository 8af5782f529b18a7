"""Key-value and blob buckets, which all the agents of an app's environment share by name."""

import operator
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar, overload

from golem.protocol.stores import BUCKET_PAGE, Bucket, Listed, ListKeys, ReadKey, Stored, WriteKey
from golem.sdk import bridge

T = TypeVar("T")
R = TypeVar("R")


def _ask(request: ReadKey | WriteKey | ListKeys, expected: type[R]) -> R:
    if not isinstance(request.key, str):
        raise TypeError(f"A bucket's keys are text, and {request.key!r} is not.")
    if not isinstance(request.bucket.name, str):
        raise TypeError(f"A bucket's name is text, and {request.bucket.name!r} is not.")
    (request.bucket.name + request.key).encode()  # A lone surrogate fails where the caller sees it.
    if not isinstance(reply := bridge.ask(bridge.require_host(), request), expected):
        raise bridge.exception_for(reply)
    return reply


def _offset(position: int) -> int:
    return max(-1, min(int(operator.index(position)), 2**62))


class _Bucket(MutableMapping[str, T]):
    def __init__(
        self, bucket: Bucket, dump: Callable[[T], bytes], load: Callable[[bytes], T]
    ) -> None:
        self._bucket, self._dump, self._load = bucket, dump, load

    def _read(self, key: str, start: int = 0, end: int | None = None) -> Stored:
        if not (found := _ask(ReadKey(self._bucket, key, start, end), Stored)).version:
            raise KeyError(key)
        return found

    def __getitem__(self, key: str) -> T:
        return self._load(self._read(key).value)

    def __setitem__(self, key: str, value: T) -> None:
        _ask(WriteKey(self._bucket, key, self._dump(value)), Stored)

    def __delitem__(self, key: str) -> None:
        if not _ask(WriteKey(self._bucket, key, None), Stored).version:
            raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and bool(_ask(ReadKey(self._bucket, key, 0, 0), Stored).version)

    def __iter__(self) -> Iterator[str]:
        return self.keys_with_prefix("")

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return next(iter(self), None) is not None

    def __repr__(self) -> str:
        return f"<{self._bucket.kind} bucket {self._bucket.name!r}>"

    def keys_with_prefix(self, prefix: str) -> Iterator[str]:
        """In order."""
        after = None
        while True:
            yield from (keys := _ask(ListKeys(self._bucket, prefix, after), Listed).keys)
            if len(keys) < BUCKET_PAGE:
                return
            after = keys[-1]

    def _swap(self, key: str, decide: Callable[[Stored], bytes | None]) -> Stored:
        """Writes what `decide` makes of the key, with no other agent's write in between."""
        while True:
            before = _ask(ReadKey(self._bucket, key), Stored)
            write = WriteKey(self._bucket, key, decide(before), before.version)
            if _ask(write, Stored).version == before.version:
                return before

    def setdefault(self, key: str, default: T) -> T:
        """Atomic: of several agents, all get the same value."""
        return self.modify(key, lambda value: value, default)

    def pop(self, key: str, *default: Any) -> Any:
        """Atomic: of several agents, one gets the value."""
        if (before := self._swap(key, lambda _: None)).version:
            return self._load(before.value)
        if not default:
            raise KeyError(key)
        return default[0]

    def modify(self, key: str, change: Callable[[T], T], default: T) -> T:
        """Atomically replaces a value, or `default`, with `change(value)`, which may run again."""
        written = b""

        def decide(before: Stored) -> bytes:
            nonlocal written
            return (
                written := self._dump(
                    change(self._load(before.value if before.version else self._dump(default)))
                )
            )

        self._swap(key, decide)
        return self._load(written)


class KeyValue(_Bucket[T]):
    """A mapping from text to values of one type. Changing a value in place changes only a copy."""


class Blobs(_Bucket[bytes]):
    """A mapping from text to bytes, which can be read in part."""

    def size(self, key: str) -> int:
        return self._read(key, 0, 0).size

    def read(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        return self._read(key, _offset(start), None if end is None else _offset(end)).value


@overload
def kv(name: str, /) -> KeyValue[Any]: ...
@overload
def kv(name: str, value_type: type[T], /) -> KeyValue[T]: ...
def kv(name: str, value_type: Any = Any, /) -> KeyValue[Any]:
    from golem.sdk.values import value_of

    value = value_of(value_type)
    return KeyValue(
        Bucket("kv", name), lambda item: value.draft(item).without_streams(), value.load
    )


def blobs(name: str, /) -> Blobs:
    return Blobs(Bucket("blob", name), lambda data: bytes(memoryview(data)), bytes)
