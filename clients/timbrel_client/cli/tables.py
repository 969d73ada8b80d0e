"""Formatting of results as tables and as JSON."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence

import click

from timbrel.common.escaping import escape_spreadsheet_cell, to_printable
from timbrel_client.cli.messages import get_warnings
from timbrel_client.shapes import Track

type Row = Mapping[str, object]
_FIXED_WIDTH_COLUMNS = frozenset(
    {"id", "score", "time", "bpm", "key", "examples", "auc", "probability", "group", "share"}
    | {"position", "rejections", "change", "edit", "date", "confidence"}
)
_WRAPPED_COLUMNS = frozenset({"path", "reason", "file", "what"})
_OPTIONAL_COLUMNS = ("album", "key", "bpm", "time")
_MIN_TEXT_WIDTH = 18


def format_json(result: object, indent: int | None = 2) -> str:
    """Return `result` as JSON. A path that is not UTF-8 is escaped as by `os.fsdecode`."""
    return json.dumps(result, indent=indent, default=os.fsdecode)


def format_result(result: Mapping[str, object]) -> str:
    """Return `result` as JSON, with the warnings that the current command has received."""
    return format_json({**result, "warnings": get_warnings()} if get_warnings() else result)


def print_json(result: Mapping[str, object]) -> None:
    """Print `result` as JSON, with any warnings."""
    click.echo(format_result(result))


def format_tsv(rows: Sequence[Row]) -> str:
    """Return `rows` as tab-separated lines, after a header."""
    lines = zip(*([name, *cells] for name, cells in _format_columns(rows).items()), strict=True)
    return "".join("\t".join(map(_escape_tsv_cell, line)) + "\n" for line in lines)


def print_table(rows: Iterable[Row], empty_message: str) -> None:
    """Print the non-empty columns of `rows`: aligned on a terminal, tab-separated in a pipe."""
    if not (rows := list(rows)):
        return click.echo(empty_message, err=True)
    if not sys.stdout.isatty():
        return click.echo(format_tsv(rows), nl=False)
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console, columns = Console(), _format_columns(rows)
    for optional_name in _OPTIONAL_COLUMNS if "id" in columns else ():
        widths = (max(map(cell_len, [name, *cells])) for name, cells in columns.items())
        if sum(min(width, _MIN_TEXT_WIDTH) + 2 for width in widths) - 2 > console.width:
            columns.pop(optional_name, None)
    # Rich shrinks the widest columns that may wrap; their cells then truncate themselves.
    headers = (
        Column(name, justify="right", no_wrap=True)
        if name in _FIXED_WIDTH_COLUMNS
        else Column(name, overflow="fold" if name in _WRAPPED_COLUMNS else "ellipsis")
        for name in columns
    )
    table = Table(*headers, box=None, pad_edge=False)
    for cells in zip(*columns.values(), strict=True):
        table.add_row(
            *(
                Text(cell, no_wrap=name not in _WRAPPED_COLUMNS)
                for name, cell in zip(columns, cells, strict=True)
            )
        )
    return console.print(table)


def build_track_row(track: Track) -> Row:
    """Return the table cells for `track`, by column name."""
    verdicts = [
        f"{verdict['tag']} ({'given' if verdict['probability'] else 'rejected'})"
        if verdict["source"] == "given"
        else f"{verdict['tag']} ({verdict['source']} {verdict['probability']:.2f})"
        for verdict in track.get("tags", [])
    ]
    bpm = track.get("bpm")
    return {
        "id": track["id"],
        "score": f"{track['score']:.3f}" if "score" in track else None,
        "artist": track["artist"],
        "title": track["title"] or os.path.basename(track["path"]),
        "album": track["album"],
        "time": format_duration(track),
        "bpm": bpm and round(bpm),
        "key": track.get("camelot"),
        "tags": ", ".join(verdicts or track["labels"][:4]),
        "kind": None if track["kind"] == "music" else track["kind"],
        "state": None if track["state"] == "indexed" else track["state"],
    }


def format_duration(track: Track) -> str | None:
    """Return the duration of `track` as M:SS, or None if it is unknown."""
    seconds = round(track["duration"] or 0)
    return f"{seconds // 60}:{seconds % 60:02}" if seconds else None


def _escape_tsv_cell(text: str) -> str:
    # A spreadsheet strips leading quotes, which could then expose a formula or swallow tabs.
    return f"'{text}" if text.startswith('"') else escape_spreadsheet_cell(text)


def _format_columns(rows: Sequence[Row]) -> dict[str, list[str]]:
    names = max(rows, key=len, default=())
    columns = {
        name: ["" if row.get(name) is None else to_printable(row[name]) for row in rows]
        for name in names
    }
    return {name: cells for name, cells in columns.items() if any(cells)}
