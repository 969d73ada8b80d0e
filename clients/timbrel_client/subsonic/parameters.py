"""The parameters of a Subsonic request, from its query string and its form body."""

import re
from typing import NamedTuple, Self
from urllib.parse import parse_qsl

from aiohttp import web

from timbrel_client.subsonic.errors import GENERIC_ERROR, MISSING_PARAMETER, SubsonicError

FORM_MEDIA_TYPE = "application/x-www-form-urlencoded"
_MAX_COUNT = 1000

type ParameterList = list[tuple[str, str]]


class Parameters(NamedTuple):
    """Names and values, in order. The two sources stay separate so they can be resent as given."""

    query: ParameterList
    form: ParameterList

    @classmethod
    def parse_request(cls, request: web.Request, form: bytes = b"") -> Self:
        """Parse the query of `request` and its body `form`. Invalid UTF-8 is preserved."""
        sources = request.rel_url.raw_query_string, form.decode(errors="surrogateescape")
        return cls(
            *(parse_qsl(text, keep_blank_values=True, errors="surrogateescape") for text in sources)
        )

    def get_value(self, name: str) -> str | None:
        """Return the first value of the parameter `name`."""
        return next((value for key, value in self.query + self.form if key == name), None)

    def require_value(self, name: str) -> str:
        """Return the first value of the parameter `name`, or raise `SubsonicError`."""
        if value := self.get_value(name):
            return value
        raise SubsonicError(MISSING_PARAMETER, f"the parameter `{name}` is missing")

    def parse_count(self, default: int, minimum: int = 0) -> int:
        """Return the parameter `count`, at most _MAX_COUNT, or `default` if it is absent."""
        text = self.get_value("count") or str(default)
        if re.fullmatch(r"[0-9]{1,20}", text) and int(text) >= minimum:
            return min(int(text), _MAX_COUNT)
        raise SubsonicError(GENERIC_ERROR, f"`count` must be an integer of at least {minimum}")
