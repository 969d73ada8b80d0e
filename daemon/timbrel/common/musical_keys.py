"""Musical keys in standard, Camelot and Open Key notation."""

import re

_MAJOR_TONICS = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINOR_TONICS = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")
_NATURAL_PITCH_CLASSES = (0, 2, 4, 5, 7, 9, 11)
_PITCH_CLASS_BY_NOTE = {
    **dict(zip("cdefgab", _NATURAL_PITCH_CLASSES, strict=True)),
    **dict(zip(("do", "re", "mi", "fa", "sol", "la", "si"), _NATURAL_PITCH_CLASSES, strict=True)),
}
_SHARPS = ("#", "♯", "sharp", "dièse", "diesis", "sostenido")
_FLATS = ("b", "♭", "flat", "bémol", "bemolle", "bemol")
_MINOR_MODES = ("m", "min", "minor", "mineur", "minore", "menor")
_MAJOR_MODES = ("maj", "major", "majeur", "maggiore", "mayor", "maior")
_NAMED_KEY_PATTERN = re.compile(
    rf"([a-g]|(?:do|re|mi|fa|sol|la|si)(?=.*m))[ -]?({'|'.join(_SHARPS + _FLATS)}|)"
    rf"[\s:_-]*({'|'.join(_MINOR_MODES + _MAJOR_MODES)}|)"
)
_GERMAN_KEY_PATTERN = re.compile(r"([a-h])(is|e?s|#|b|)[ -]?(dur|moll)")
_NUMBERED_KEY_PATTERN = re.compile(r"0?(1[0-2]|[1-9])([abmd])")
_ANNOTATION_PATTERN = re.compile(r"[/(\[,|]|[+-]\s*[0-9]|\s[-–]\s|(?<=[0-9][ABMDabmd])\b")


def key_fields(tonic: int, minor: bool) -> dict[str, str]:
    """Return the `key` and `camelot` fields for `tonic`, a pitch class from 0 (C) to 11."""
    name = f"{_MINOR_TONICS[tonic]} minor" if minor else f"{_MAJOR_TONICS[tonic]} major"
    number = (7 * (tonic + 3 * minor) + 7) % 12 + 1
    return {"key": name, "camelot": f"{number}{'A' if minor else 'B'}"}


def parse_key(text: str) -> dict[str, str]:
    """Return the `key_fields` of "F#m", "Gb minor", "11A" or "4m", or {} if `text` is no key."""
    # A capital M directly after the note means major, as in chord symbols.
    text = re.sub(r"^([A-G][#♯b♭]?)M$", r"\1maj", text.strip()).lower().replace("ré", "re")
    if match := _NAMED_KEY_PATTERN.fullmatch(text):
        tonic = _PITCH_CLASS_BY_NOTE[match[1]] + (match[2] in _SHARPS) - (match[2] in _FLATS)
        return key_fields(tonic % 12, match[3] in _MINOR_MODES)
    if match := _GERMAN_KEY_PATTERN.fullmatch(text):
        # In German, H is B, and B is B flat.
        is_flat = match[2] in ("es", "s", "b") or match[1] == "b"
        tonic = _PITCH_CLASS_BY_NOTE.get(match[1], 11) + (match[2] in ("is", "#")) - is_flat
        return key_fields(tonic % 12, match[3] == "moll")
    if match := _NUMBERED_KEY_PATTERN.fullmatch(text):
        fifth_count = int(match[1]) - (8 if match[2] in "ab" else 1)
        is_minor = match[2] in "am"
        return key_fields((7 * fifth_count - 3 * is_minor) % 12, is_minor)
    return {}


def parse_key_tag(text: str) -> dict[str, str]:
    """Like `parse_key`, but ignore what follows the key, as in "F#m +50" or "11A (F#m)"."""
    return parse_key(_ANNOTATION_PATTERN.split(text, maxsplit=1)[0])


def get_compatible_keys(camelot: str) -> list[str]:
    """Return `camelot`, the keys a fifth below and above it, and its relative key."""
    number, letter = int(camelot[:-1]), camelot[-1]
    neighbors = [f"{(number + step - 1) % 12 + 1}{letter}" for step in (0, -1, 1)]
    return [*neighbors, f"{number}{'B' if letter == 'A' else 'A'}"]
