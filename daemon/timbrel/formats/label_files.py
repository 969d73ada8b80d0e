"""Parsing label CSV files, M3U playlists and play logs."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from timbrel.common.encoding import decode_text
from timbrel.common.errors import TimbrelError
from timbrel.formats import exports
from timbrel.formats.csv_tables import read_table
from timbrel.formats.tag_names import FACETS, MAX_TAG_LENGTH, split_tags
from timbrel.formats.text_normalization import get_match_key, normalize_text
from timbrel.formats.user_events import RECORDING_EVENT_TYPES, Event
from timbrel.protocol import KINDS

_PATH_HEADINGS = ("path", "file", "filename", "filepath", "location")
_TAG_HEADINGS = {"tag": ("tag", "tags", "label", "labels")} | {
    facet: (facet, f"{facet}s") for facet in FACETS
}
_OTHER_HEADINGS = {name: (name,) for name in (*exports.HEADINGS[3:], "start", "artist", "fold")}
_ANSWERS: dict[str, bool | None] = {
    **dict.fromkeys(("", "true", "yes", "y", "1", "1.0", "x"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0"), False),
    exports.CLEARED: None,
}


class LabelRow(NamedTuple):
    """One row of a label file, or one entry of a playlist."""

    line: int
    path: str
    """The path as it is written in the file."""
    labels: list[tuple[str, str]]
    """Pairs of tag and facet."""
    value: bool | None = True
    start: float | None = None
    """The start in seconds, which selects one track of a file with several."""
    artist: str = ""
    fold: str = ""
    kind: str = ""
    """One of KINDS, or "detected"."""
    renamed: str = ""
    time: int | None = None
    """Microseconds since 1970, in an export of version 2."""
    audio: exports.RecordingIdentity | None = None
    event: Event | None = None
    """The exact event, in an export of version 3 whose row has not been edited."""

    @property
    def needs_recording(self) -> bool:
        return self.event.type in RECORDING_EVENT_TYPES if self.event else not self.renamed


def parse_label_file(
    data: bytes, columns: Sequence[str] = (), path_column: str | None = None
) -> list[LabelRow]:
    """Parse the CSV `data`. Without `columns` or `path_column`, standard headings are used.

    `columns` are the headings of the columns that hold tags.
    """
    tag_headings = {f"={name}": (name,) for name in columns} or _TAG_HEADINGS
    headings = (
        _OTHER_HEADINGS | tag_headings | {"path": (path_column,) if path_column else _PATH_HEADINGS}
    )
    rows = []
    has_tags = False
    for line, cells in read_table(data, headings, ["path", *(tag_headings if columns else ())]):
        has_tags = has_tags or bool(cells.keys() & tag_headings.keys())
        answer = normalize_text(cells.get("value", ""))
        if answer not in _ANSWERS:
            raise TimbrelError(f"line {line}: the value `{answer}` must be true or false")
        # Other programs' tables have a `kind` or a `time` too, which mean something else there.
        export_cells = cells if cells.keys() >= {"renamed", "audio"} else {}
        if (kind := normalize_text(export_cells.get("kind", ""))) not in (
            "",
            *KINDS,
            exports.DETECTED,
        ):
            raise TimbrelError(f"line {line}: the kind `{kind}` must be {', '.join(KINDS)}")
        labels = [pair for name in tag_headings for pair in _parse_labels(cells, name)]
        renamed = normalize_text(export_cells.get("renamed", ""))[:MAX_TAG_LENGTH]
        checksum = exports.compute_checksum(
            [tag for tag, _ in labels], _ANSWERS[answer], kind, renamed
        )
        rows.append(
            LabelRow(
                line,
                cells.get("path", ""),
                labels,
                _ANSWERS[answer],
                _parse_number(cells["start"], line) if cells.get("start") else None,
                normalize_text(cells.get("artist", "")),
                normalize_text(cells.get("fold", "")),
                kind,
                renamed,
                None
                if export_cells.get("event")
                else exports.parse_time(export_cells.get("time", "")),
                exports.parse_audio(export_cells.get("audio", ""), line),
                exports.parse_event(export_cells.get("event", ""), line, checksum),
            )
        )
    if rows and not has_tags:
        raise TimbrelError(f"no column holds tags: name one, or head it {', '.join(_TAG_HEADINGS)}")
    return rows


def parse_m3u(data: bytes, tag: str = "") -> list[LabelRow]:
    """Parse the M3U playlist `data` into rows that each have the label `tag`."""
    lines = enumerate((line.strip() for line in re.split(r"\r\n|\r|\n", decode_text(data))), 1)
    return [
        LabelRow(number, line, [(tag, "")]) for number, line in lines if line and line[0] != "#"
    ]


def parse_play_log(data: bytes) -> Iterator[tuple[str, str, float]]:
    """Yield the user, artist match key and play count of each row of the CSV `data`."""
    columns = {
        "user": ("user", "username", "user id", "listener"),
        "artist": ("artist", "artist name"),
        "plays": ("plays", "play count", "count", "scrobbles"),
    }
    for line, cells in read_table(data, columns, ["user", "artist"]):
        plays = cells.get("plays") or "1"
        # Plays are whole numbers, so punctuation before three digits is a thousands separator.
        count = _parse_number(re.sub(r"[,.\s'](?=[0-9]{3}\b)", "", plays), line)
        if artist := get_match_key(cells.get("artist", "")):  # a row of totals has none
            yield normalize_text(cells.get("user", "")), artist, count


def _parse_labels(cells: dict[str, str], column: str) -> list[tuple[str, str]]:
    """Return the (tag, facet) pairs in `column` of the row `cells`."""
    text = cells.get(column, "")
    if "value" in cells and column == "tag":
        # One label a row, as exported: the tag may hold any punctuation.
        facet, tag = normalize_text(cells.get("facet", "")), normalize_text(text)
        return [(tag, facet if facet in FACETS else "")] if 0 < len(tag) <= MAX_TAG_LENGTH else []
    facet = normalize_text(column).lstrip("=").removesuffix("s")
    return [(tag, facet if facet in FACETS else "") for tag in split_tags(text)]


def _parse_number(text: str, line: int) -> float:
    if not re.fullmatch(r"[0-9]{1,12}([.,][0-9]*)?([eE]\+?[0-9]{1,2})?", text):
        raise TimbrelError(f"line {line}: `{text[:40]}` is not a number")
    return float(text.replace(",", "."))
