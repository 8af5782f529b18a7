"""Entries to rows and back: MessagePack, a checksum, and compression for the large ones.

A chat sends its whole history with each request. So a large turn is compressed with the previous
large turn as its dictionary, which stores little more than what is new.
"""

import struct
import zlib
from typing import NamedTuple

import msgspec
import zstandard

from golem.core.streams import touches_streams
from golem.protocol.oplog import Entry, Turn

ALONE = 0
"""The `base` of a row that is compressed with no dictionary. None means not compressed."""

_SMALL_BYTES = 1024
_LONGEST_CHAIN = 256
"""Bounds the work of reading from the middle of a history."""
_PLACE = struct.Struct("<qqq")

_encoder = msgspec.msgpack.Encoder()
decode_entry = msgspec.msgpack.Decoder(Entry).decode
_compressor = zstandard.ZstdCompressor(level=1)


class Row(NamedTuple):
    agent: int
    position: int
    key: str | None
    base: int | None
    data: bytes
    checksum: int


def checksum(agent: int, position: int, key: str | None, base: int | None, data: bytes) -> int:
    """Covers the row's place too, so that an entry cannot turn up in another."""
    place = _PLACE.pack(agent, position, -1 if base is None else base) + (key or "").encode()
    return zlib.crc32(data, zlib.crc32(place))


def is_chained(entry: Entry, key: str | None) -> bool:
    """Not those that are fetched by themselves: to answer a repeated call, or read a stream."""
    return isinstance(entry, Turn) and key is None and not touches_streams(entry.commands)


def _dictionary(content: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(content, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def decompress(data: bytes, base_content: bytes | None) -> bytes:
    dictionary = None if base_content is None else _dictionary(base_content)
    return zstandard.ZstdDecompressor(dict_data=dictionary).decompress(data)


class RowWriter:
    def __init__(self, agent: int) -> None:
        self._agent = agent
        self._base, self._base_content, self._chain = ALONE, b"", 0

    def encode(self, position: int, entry: Entry, key: str | None) -> Row:
        data, base = _encoder.encode(entry), None
        if len(data) > _SMALL_BYTES:
            if is_chained(entry, key):
                base, data = self._against_last_turn(position, data)
            else:
                base, data = ALONE, _compressor.compress(data)
        return Row(
            self._agent, position, key, base, data, checksum(self._agent, position, key, base, data)
        )

    def _against_last_turn(self, position: int, content: bytes) -> tuple[int, bytes]:
        base, earlier, self._chain = self._base, self._base_content, self._chain + 1
        self._base, self._base_content = position, content
        if base == ALONE or self._chain % _LONGEST_CHAIN == 0:
            return ALONE, _compressor.compress(content)
        bits = (len(content) + len(earlier)).bit_length()
        # The window must reach back over the whole dictionary, and the table must index it.
        parameters = zstandard.ZstdCompressionParameters.from_level(
            1, window_log=min(bits, 27), hash_log=min(max(bits - 3, 12), 22)
        )
        compressor = zstandard.ZstdCompressor(
            dict_data=_dictionary(earlier), compression_params=parameters
        )
        return base, compressor.compress(content)
