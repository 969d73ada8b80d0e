"""The field types that requests share, and the request of the operations that rank."""

from typing import Annotated, Any

import msgspec

from timbrel.protocol import MAX_COUNT

Id = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
IdList = Annotated[list[Id], msgspec.Meta(max_length=MAX_COUNT)]
Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_COUNT)]
Text = Annotated[str, msgspec.Meta(max_length=1000)]
SeedList = Annotated[list[Any], msgspec.Meta(max_length=1000)]
RawFilter = dict[str, Any]


class QueryRequest(msgspec.Struct, frozen=True):
    """A `similar`, `search`, `albums` or `artists` request."""

    seeds: SeedList = []
    unlike: SeedList = []
    query: Annotated[str, msgspec.Meta(max_length=2000)] | None = None
    filter: RawFilter = {}
    count: Count = 10
