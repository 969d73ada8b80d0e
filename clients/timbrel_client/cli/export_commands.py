"""Commands that export the analysis of the whole library."""

import csv
import io
import os
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import click

from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import (
    escape_spreadsheet_cell,
    format_count,
    format_path_line,
    to_printable,
)
from timbrel.common.output_files import FileFormat
from timbrel_client import Client, Filter, Track
from timbrel_client.cli.options import exclusive_flags, filter_options
from timbrel_client.cli.output import Output, file_option, output_options, write_output
from timbrel_client.cli.tables import build_track_row, format_json

_BATCH_SIZE = 2000


@click.command()
@exclusive_flags(
    "format_name",
    csv="A table.  [default]",
    jsonl="A JSON object on each line.",
    npz="NumPy arrays: ids, paths and vectors.",
)
@file_option(".csv", ".jsonl", ".npz")
@click.option("--tags", "count", type=click.IntRange(0, 100), default=5, help="Tags for each.")
@filter_options
@click.pass_obj
def export(
    client: Client,
    format_name: str | None,
    file: Path | None,
    force: bool,
    count: int,
    filter: Filter,
) -> None:
    """Write each track's likeliest tags, tempo and key, or its vector."""
    format_name = format_name or (file.suffix.lower()[1:] if file else "csv")
    if format_name == "npz" and file is None:
        raise click.UsageError("--npz needs --output FILE.npz")
    tracks = list(_fetch_analyses(client, filter, count, points=format_name == "npz"))
    if file and not tracks:
        raise TimbrelError(f"No track matches. {file} was not written.")
    data = {"csv": _encode_csv, "jsonl": _encode_jsonl, "npz": _encode_npz}[format_name](tracks)
    write_output(file, data, format_count(len(tracks), "track"), FileFormat.ANALYSIS_EXPORT, force)


@click.command()
@output_options
@filter_options
@click.pass_obj
def genres(client: Client, output: Output, filter: Filter) -> None:
    """List the tracks whose genre is missing or looks wrong, each with a suggestion."""
    music_filter: Filter = {"kinds": ["music"]}
    tracks = [
        track
        for track in _fetch_analyses(client, music_filter | filter, 0)
        if track["suggested_genre"]
    ]
    rows = (
        {name: row[name] for name in ("id", "artist", "title")}
        | {"has": row["tags"], "suggested": track["suggested_genre"]}
        | {"confidence": (confidence := track["genre_confidence"]) and f"{confidence:.2f}"}
        for track, row in zip(tracks, map(build_track_row, tracks), strict=True)
    )
    output.show(
        [tracks], rows=rows, prefer_table=True, empty_message="There is no genre to suggest."
    )


def _fetch_analyses(
    client: Client, filter: Filter, tag_count: int, points: bool = False
) -> Iterator[Track]:
    for batch in batched(client.tracks(state="indexed", filter=filter), _BATCH_SIZE, strict=False):
        yield from client.analysis(batch, tag_count, points=points)


def _encode_csv(tracks: list[Track]) -> bytes:
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    columns = [
        column
        for column in (tracks[0] if tracks else ["path"])
        if column not in ("state", "reason")
    ]
    writer.writerow("predicted_tags" if column == "tags" else column for column in columns)
    writer.writerows(
        [_format_csv_cell(column, track.get(column)) for column in columns] for track in tracks
    )
    return buffer.getvalue().encode(errors="surrogateescape")


def _format_csv_cell(column: str, value: Any) -> object:
    if column == "path":
        return os.fsdecode(format_path_line(value))
    if column == "tags":
        value = [f"{verdict['tag']} ({verdict['probability']:.2f})" for verdict in value]
    if isinstance(value, list):
        value = "; ".join(value)
    return escape_spreadsheet_cell(to_printable(value)) if isinstance(value, str) else value


def _encode_jsonl(tracks: list[Track]) -> bytes:
    return "".join(f"{format_json(track, None)}\n" for track in tracks).encode()


def _encode_npz(tracks: list[Track]) -> bytes:
    import numpy as np

    np.savez(
        data := io.BytesIO(),
        ids=np.array([track["id"] for track in tracks], np.int64),
        paths=np.array([os.fsdecode(track["path"]) for track in tracks], str),
        vectors=np.array([np.frombuffer(track["point"], "<f4") for track in tracks], np.float32),
    )
    return data.getvalue()
