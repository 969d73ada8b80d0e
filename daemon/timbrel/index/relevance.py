"""The training data of metric learning: which pairs of tracks are relevant to each other."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from timbrel.common.arrays import Mask
from timbrel.common.errors import TimbrelError
from timbrel.formats.label_files import parse_m3u, parse_play_log
from timbrel.formats.path_matching import generate_candidate_paths
from timbrel.learning.metric_learning import find_similar_artists
from timbrel.storage.catalog import track_queries
from timbrel.storage.database import Connection

_MAX_TRACKS = 1500
_MAX_ARTISTS = 4 * _MAX_TRACKS
_MAX_TRACKS_PER_ARTIST = 12
_MAX_TRACKS_PER_GROUP = 40


class RelevanceConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[metric]` table of the configuration."""

    source: Literal["library", "playlists", "plays", "none"] = "library"
    path: str | None = None
    """A playlist, a directory of playlists, or a play log."""

    def __post_init__(self) -> None:
        if self.source in ("playlists", "plays") and self.path is None:
            raise ValueError(f"the source `{self.source}` needs a `path`")

    def list_files(self) -> list[Path]:
        """Return the files that `source` reads."""
        if self.path is None or self.source in ("library", "none"):
            return []
        path = Path(self.path)
        if self.source == "playlists" and path.is_dir():
            return sorted(
                file for file in path.rglob("*") if file.suffix.lower() in (".m3u", ".m3u8")
            )
        return [path]

    def key(self) -> str:
        """Return a cache key that changes with the configuration and the files' mtimes."""
        try:
            mtimes = [path.stat().st_mtime for path in self.list_files() if os.path.exists(path)]
        except OSError:  # the fit will get the same error, and report it
            mtimes = []
        return f"{self.source} {self.path} {len(mtimes)} {sum(mtimes)}"


def sample_relevant_tracks(
    db: Connection, config: RelevanceConfig, roots: Sequence[bytes]
) -> tuple[list[int], Mask]:
    """Return the IDs of a bounded sample of n tracks, and the (n, n) mask of relevant pairs.

    `roots` are the music directories, against which playlist entries are resolved.
    """
    if config.source == "playlists":
        groups = [_read_playlist_tracks(db, path, roots) for path in config.list_files()]
        track_ids = _sample_tracks(groups)
        return track_ids, _build_relevance_mask(track_ids, groups)
    tracks_by_artist = _sample_artists(db) if config.source != "none" else {}
    if config.source != "plays":
        track_ids = _sample_tracks(tracks_by_artist.values())
        tracks_by_album: dict[object, list[int]] = defaultdict(list)
        for track in track_queries.fetch_tracks(db, track_ids):
            if release_key := track_queries.get_release_key(track):
                tracks_by_album[release_key].append(track["id"])
        groups = [*tracks_by_artist.values(), *tracks_by_album.values()]
        return track_ids, _build_relevance_mask(track_ids, groups)
    try:
        plays = list(parse_play_log(config.list_files()[0].read_bytes()))
    except TimbrelError as error:
        raise TimbrelError(f"{config.path}: {error}") from None
    played_artists = {artist for _, artist, _ in plays}
    track_ids = _sample_tracks(
        ids for key, ids in tracks_by_artist.items() if key in played_artists
    )
    tracks = track_queries.fetch_tracks(db, track_ids)
    artist_indices: dict[str, int] = {}
    artist_keys = (
        next((key for key in track_queries.get_artist_keys(track) if key in played_artists), "")
        for track in tracks
    )
    indices = [artist_indices.setdefault(key, len(artist_indices)) for key in artist_keys]
    is_similar = find_similar_artists(plays, artist_indices)
    return [track["id"] for track in tracks], is_similar[np.ix_(indices, indices)]


def _sample_artists(db: Connection) -> dict[str, list[int]]:
    """Return a few track IDs for each of a deterministic sample of artists, by artist key."""
    keys = track_queries.list_artist_keys(db)
    return {
        keys[index]: track_queries.sample_artist_tracks(db, keys[index], _MAX_TRACKS_PER_ARTIST)
        for index in np.random.default_rng(0).permutation(len(keys))[:_MAX_ARTISTS]
    }


def _read_playlist_tracks(db: Connection, path: Path, roots: Sequence[bytes]) -> list[int]:
    bases = [os.fsencode(path.parent), *roots]
    return [
        track_id
        for entry in parse_m3u(path.read_bytes())
        for track_id in track_queries.find_by_paths(db, generate_candidate_paths(entry.path, bases))
    ]


def _sample_tracks(groups: Iterable[list[int]]) -> list[int]:
    track_ids = (track_id for group in groups for track_id in group[:_MAX_TRACKS_PER_GROUP])
    return list(dict.fromkeys(track_ids))[:_MAX_TRACKS]


def _build_relevance_mask(track_ids: list[int], groups: Iterable[list[int]]) -> Mask:
    """Return the (n, n) mask of the pairs of `track_ids` that share one of `groups`."""
    indices = {track_id: index for index, track_id in enumerate(track_ids)}
    mask = np.zeros((len(track_ids), len(track_ids)), bool)
    for group in groups:
        members = [indices[track_id] for track_id in group if track_id in indices]
        mask[np.ix_(members, members)] = True
    return mask
