"""Decoding of text whose character encoding is not declared."""

import chardetng_py
import webencodings


def decode_text(data: bytes) -> str:
    """Return `data` as text, in the encoding of its BOM or else the detected one."""
    # The detector returns WHATWG labels, except for Thai.
    encoding = chardetng_py.detect(data, allow_utf8=True).replace("cp874", "windows-874")
    return str(webencodings.decode(data, encoding)[0])
