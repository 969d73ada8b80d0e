"""Checking TOML and requests against typed structures, with errors that suggest corrections."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec import inspect

from timbrel.common.errors import TimbrelError


class ValidationError(TimbrelError):
    """A value does not have the expected type or shape."""


def convert_value[T](value: object, target_type: type[T], description: str) -> T:
    """Return `value` as `target_type`, or raise an error that begins with `description`."""
    try:
        return msgspec.convert(value, target_type, builtin_types=[bytes])
    except msgspec.ValidationError as error:
        message = str(error).replace("Object contains unknown field", "unknown key")
        message = message.replace("`$.", "`").replace(" - at ", " at ")
        if match := re.match(r"unknown key `(.*?)`", message):
            message += suggest_nearest(match[1], _iter_field_names(inspect.type_info(target_type)))
        raise ValidationError(f"{description}: {message}") from None


def find_unknown_fields(request: Mapping[Any, Any], struct_type: type[msgspec.Struct]) -> list[str]:
    """Return a message for each of the first few fields of `request` that `struct_type` lacks."""
    fields = struct_type.__struct_fields__
    unknown = (str(name) for name in request if name not in fields and name not in ("op", "id"))
    return [f"no field `{name[:50]}`{suggest_nearest(name, fields)}" for name in islice(unknown, 5)]


def format_suggestions(suggestions: Sequence[str]) -> str:
    """Return the end of an error message that offers `suggestions`, if there are any."""
    return (
        f"; did you mean {', '.join(f'`{text}`' for text in suggestions)}?" if suggestions else ""
    )


def suggest_nearest(word: str, choices: Iterable[str]) -> str:
    """Return the end of an error message that offers the one of `choices` most like `word`."""
    return format_suggestions(difflib.get_close_matches(word[:100], set(choices), n=1, cutoff=0))


def _iter_field_names(type_info: Any) -> Iterator[str]:
    if isinstance(type_info, inspect.StructType):
        for field in type_info.fields:
            yield field.encode_name
            yield from _iter_field_names(field.type)
    for attribute in ("item_type", "value_type"):
        if hasattr(type_info, attribute):
            yield from _iter_field_names(getattr(type_info, attribute))
