"""Renders Subsonic responses as XML, JSON or JSONP, all from the fields of the JSON form."""

import json
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from xml.etree import ElementTree

from aiohttp import web

from timbrel_client.subsonic.parameters import Parameters

type Fields = dict[str, Any]

ROOT_NAME = "subsonic-response"
DEFAULT_ENVELOPE = {
    "version": "1.16.1",
    "type": "timbrel",
    "serverVersion": version("timbrel"),
    "openSubsonic": True,
}
"""The fields that OpenSubsonic requires in every response, for servers that omit them."""
_XML_NAMESPACE = "http://subsonic.org/restapi"
_ELEMENTS_WITHOUT_ATTRIBUTES = ("artistInfo", "artistInfo2")
"""In XML, their fields are child elements with text."""
_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_NAME = re.compile(r"(?!xml)[A-Za-z_][A-Za-z0-9_]*")
_JSONP_CALLBACK = re.compile(r"[A-Za-z_$][A-Za-z0-9_$.]{0,200}")


def render_response(
    fields: Fields,
    parameters: Parameters,
    headers: Mapping[str, str] | None = None,
    status: int = 200,
) -> web.Response:
    """Return a response with `fields`, in the format that the parameter `f` selects."""
    fields = DEFAULT_ENVELOPE | {"status": "ok"} | fields
    response_format, callback = parameters.get_value("f"), parameters.get_value("callback") or ""
    if response_format == "jsonp" and _JSONP_CALLBACK.fullmatch(callback):
        text = f"{callback}({json.dumps({ROOT_NAME: fields})})"
        media_type = "application/javascript"
    elif response_format in ("json", "jsonp"):
        text, media_type = json.dumps({ROOT_NAME: fields}), "application/json"
    else:
        root = ElementTree.Element(ROOT_NAME, xmlns=_XML_NAMESPACE)
        _add_xml_fields(root, fields)
        text = '<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, "unicode")
        media_type = "text/xml"
    headers = {**(headers or {}), "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(text=text, content_type=media_type, headers=headers, status=status)


def _add_xml_fields(element: ElementTree.Element, fields: Fields) -> None:
    for name, value in fields.items():
        if value is None or not _XML_NAME.fullmatch(name):
            continue
        if isinstance(value, dict | list) or element.tag in _ELEMENTS_WITHOUT_ATTRIBUTES:
            for item in value if isinstance(value, list) else [value]:
                child = ElementTree.SubElement(element, name)
                if isinstance(item, dict):
                    _add_xml_fields(child, item)
                else:
                    child.text = _format_xml_value(item)
        else:
            element.set(name, _format_xml_value(value))


def _format_xml_value(value: object) -> str:
    # ElementTree escapes markup, but writes control characters that no parser accepts.
    text = _INVALID_XML_CHARACTERS.sub("\ufffd", str(value))
    return text.lower() if isinstance(value, bool) else text
