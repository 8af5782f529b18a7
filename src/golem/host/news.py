"""Lets readers of an oplog sleep until there is something new in it for them."""

import asyncio
import contextlib
from collections.abc import Iterator

from golem.store.records import Address


class News:
    def __init__(self) -> None:
        self._readers: dict[Address, set[asyncio.Event]] = {}

    @contextlib.contextmanager
    def about(self, address: Address) -> Iterator[asyncio.Event]:
        self._readers.setdefault(address, set()).add(event := asyncio.Event())
        try:
            yield event
        finally:
            self._readers[address].remove(event)
            if not self._readers[address]:
                del self._readers[address]

    def announce(self, address: Address) -> None:
        for event in self._readers.get(address, ()):
            event.set()

    def announce_to_all(self) -> None:
        for address in self._readers:
            self.announce(address)
