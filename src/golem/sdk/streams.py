"""Streams in arguments and results."""

from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

from golem.protocol.messaging import STREAM_START

if TYPE_CHECKING:
    from golem.sdk.values import Value

T = TypeVar("T")


class Page(NamedTuple):
    items: list[tuple[str, bytes]]
    next_offset: str
    ended: bool
    error: Exception | None


class Source(Protocol):
    """Where streams are read from: the host, or the REST API."""

    def read_stream(self, stream: str, offset: str) -> Page: ...
    async def read_stream_async(self, stream: str, offset: str) -> Page: ...
    def close_stream(self, stream: str) -> None: ...


class Stream(Iterator[T], AsyncIterator[T]):
    """What an `Iterator[T]` or `AsyncIterator[T]` is on the receiving side. It is both.

    As an annotation it is needed only in a pydantic model, whose field is then given
    `golem.Stream(items)`.
    """

    id: str | None = None
    """Names the stream on the server. None for items that were given inline."""
    offset = STREAM_START
    """The place after the last item taken. `Client.stream(id, offset)` goes on from there."""

    def __init__(self, items: Iterable[T] | AsyncIterable[T]) -> None:
        self.local: Any = iter(items) if isinstance(items, Iterable) else aiter(items)

    def __next__(self) -> T:
        return next(self.local)  # type: ignore[no-any-return]

    async def __anext__(self) -> T:
        if not isinstance(self.local, Iterator):
            return await anext(self.local)  # type: ignore[no-any-return]
        for item in self.local:
            return item  # type: ignore[no-any-return]
        raise StopAsyncIteration

    def close(self) -> None:
        """Tells the writer to stop. Only an endless stream needs this."""

    async def aclose(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def __get_pydantic_core_schema__(cls, annotation: Any, handler: Any) -> Any:
        from golem.sdk.stream_schema import core_schema_for

        return core_schema_for(annotation, handler)


class RemoteStream(Stream[T]):
    id: str

    def __init__(
        self, source: Source, stream: str, item: "Value", offset: str = STREAM_START
    ) -> None:
        self.id, self.offset, self.local = stream, offset, self
        self._source, self._item = source, item
        self._unread: deque[tuple[str, bytes]] = deque()
        self._page = Page([], offset, False, None)

    def _needs_page(self) -> bool:
        return not self._unread and not self._page.ended

    def _add(self, page: Page) -> None:
        self._page = page
        self._unread.extend(page.items)

    def _take(self, at_end: type[Exception]) -> T:
        if not self._unread:
            raise self._page.error or at_end
        self.offset, json = self._unread.popleft()
        return self._item.load(json, self._source)  # type: ignore[no-any-return]

    def __next__(self) -> T:
        while self._needs_page():
            self._add(self._source.read_stream(self.id, self._page.next_offset))
        return self._take(StopIteration)

    async def __anext__(self) -> T:
        while self._needs_page():
            self._add(await self._source.read_stream_async(self.id, self._page.next_offset))
        return self._take(StopAsyncIteration)

    def close(self) -> None:
        if not self._page.ended:
            self._source.close_stream(self.id)
        self._unread.clear()
        self._page = self._page._replace(ended=True, error=None)


class PendingStream(Stream[T]):
    """From an async generator method, which like a local one starts when it is first asked."""

    def __init__(
        self, call: Callable[[], Stream[T]], call_async: Callable[[], Awaitable[Stream[T]]]
    ) -> None:
        self._call, self._call_async, self.local = call, call_async, self
        self._stream: Stream[T] | None = None

    def _taken(self, stream: Stream[T], item: T) -> T:
        self.offset = stream.offset
        return item

    def __next__(self) -> T:
        self._stream = self._stream or self._call()
        self.id = self._stream.id
        return self._taken(self._stream, next(self._stream))

    async def __anext__(self) -> T:
        self._stream = self._stream or await self._call_async()
        self.id = self._stream.id
        return self._taken(self._stream, await anext(self._stream))

    def close(self) -> None:
        self._stream = self._stream or Stream(())
        self._stream.close()
