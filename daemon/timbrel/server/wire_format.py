"""Decoding requests and encoding replies, within stated limits."""

from typing import Any

import msgpack
import msgspec

from timbrel.common.errors import RequestError
from timbrel.protocol import MAX_REQUEST_BYTES

MAX_DEPTH = 8
MAX_VALUES = 1_500_000
_MAX_ID_LENGTH = 256
_MAP_MARKERS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAY_MARKERS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])


class _BoundedUnpacker:
    """Walks containers itself: msgpack would turn a few megabytes of nesting into gigabytes."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data, self._remaining_values = data, MAX_VALUES
        self._unpacker = msgpack.Unpacker(max_buffer_size=len(data) + 1)
        self._unpacker.feed(data)

    def unpack_message(self) -> Any:
        value = self._unpack_value(MAX_DEPTH)
        if self._unpacker.tell() != len(self._data):
            raise ValueError("there are bytes after the first value")
        return value

    def _unpack_value(self, depth: int) -> Any:
        marker = self._data[self._unpacker.tell()]
        if marker in _MAP_MARKERS:
            count = self._reserve_values(self._unpacker.read_map_header() * 2, depth) // 2
            return {self._unpack_value(0): self._unpack_value(depth - 1) for _ in range(count)}
        if marker in _ARRAY_MARKERS:
            count = self._reserve_values(self._unpacker.read_array_header(), depth)
            return [self._unpack_value(depth - 1) for _ in range(count)]
        return self._unpacker.unpack()

    def _reserve_values(self, count: int, depth: int) -> int:
        self._remaining_values -= count
        if depth <= 0 or self._remaining_values < 0:
            limits = f"{MAX_DEPTH} levels deep and hold {MAX_VALUES:,} values"
            raise RequestError("too_large", f"a request may be {limits}")
        return count


def decode_request(data: bytes | memoryview) -> dict[Any, Any]:
    """Return the map in the request body `data`."""
    if len(data) > MAX_REQUEST_BYTES:
        raise RequestError("too_large", f"a request may have {MAX_REQUEST_BYTES:,} bytes")
    try:
        request = _BoundedUnpacker(data).unpack_message()
    except RequestError:
        raise
    except Exception as error:  # msgpack's errors have no common base
        raise RequestError("bad_request", "the request is not valid msgpack") from error
    if not isinstance(request, dict):
        raise RequestError("bad_request", "the request must be a map")
    request_id = request.get("id")
    is_short_text = isinstance(request_id, str | bytes) and len(request_id) <= _MAX_ID_LENGTH
    if not (is_short_text or isinstance(request_id, int | float | None)):
        raise RequestError("bad_request", "`id` must be a number or a short string")
    return request


def encode_reply(request_id: object, outcome: dict[str, Any] | RequestError) -> bytes:
    """Return the body of the reply for `outcome`, which is a result or a refusal."""
    if isinstance(outcome, RequestError):
        message = str(outcome)[:2000].encode(errors="replace").decode()
        details = {"code": outcome.code, "message": message, **outcome.details}
        return msgspec.msgpack.encode({"id": request_id, "ok": False, "error": details})
    try:
        return msgspec.msgpack.encode({"id": request_id, "ok": True, "result": outcome})
    except (TypeError, ValueError, OverflowError) as error:
        return encode_reply(request_id, RequestError("failed", f"cannot encode the reply: {error}"))
