"""Requests candidate tracks from the daemon."""

import os
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from timbrel.protocol import MAX_COUNT
from timbrel_client import Client, Filter, RefusedError, Seed, Track
from timbrel_client.radio.music_directory import MusicDirectory
from timbrel_client.radio.play_history import PlayHistory
from timbrel_client.radio.player import Entry

NO_MATCHING_TRACKS_MESSAGE = (
    "Timbrel has none of MPD's recent tracks; if it should, set --music-folder"
)
_EXTRA_TRACK_COUNT = 20
"""Tracks requested beyond those needed, in case MPD lacks some."""
_MAX_FILTER_DIRECTORIES = 100
_BAD_SEED_CODES = ("unknown_track", "unreadable", "not_ready")


class NoCandidatesError(Exception):
    """No track can be added at present."""


class QueueOptions(NamedTuple):
    """The constraints that the listener gave on the command line."""

    query: str | None
    filter: Filter
    dj: bool


class TrackPicker:
    """Generates candidate tracks, and excludes those that MPD does not have."""

    def __init__(self, client: Client, options: QueueOptions) -> None:
        self._client, self._options = client, options
        self._excluded_ids: list[int] = []
        self.reset_exclusions()

    def validate_options(self) -> None:
        """Raise `RefusedError` if the daemon rejects the query or the filter."""
        if self._options.query:
            self._client.search(self._options.query, 1, filter=self._options.filter)
        elif self._options.filter:
            self._client.tracks(count=1, filter=self._options.filter)

    def exclude_track(self, track: Track) -> None:
        if len(self._excluded_ids) < MAX_COUNT:
            self._excluded_ids.append(track["id"])

    def reset_exclusions(self) -> None:
        self._excluded_ids = list(self._options.filter.get("exclude", ()))

    def generate_candidates(
        self, directory: MusicDirectory, history: PlayHistory, upcoming: list[Entry], count: int
    ) -> Iterator[list[Track]]:
        """Yield playlists to follow `upcoming`, each a fallback for the one before."""
        played = [directory.to_seed(song) for song in history.songs]
        seeds = self._filter_usable_seeds(
            [directory.to_seed(song) for song in history.get_seeds(upcoming[1:])]
        )
        seeds = seeds or self._filter_usable_seeds(
            [directory.to_seed(song) for song in history.get_earlier_choices()]
        )
        has_known_track = bool(seeds)
        while True:
            for track_filter in self._generate_filters(directory):
                while tracks := self._request_playlist(
                    seeds, played, count + _EXTRA_TRACK_COUNT, track_filter
                ):
                    yield tracks
                    if len(self._excluded_ids) >= MAX_COUNT or not any(
                        map(directory.to_song, tracks)
                    ):
                        break
                has_known_track |= tracks is not None
            if not has_known_track:
                raise NoCandidatesError(NO_MATCHING_TRACKS_MESSAGE)
            if len(played) > len(upcoming):
                # Everything has been played, so the older half may be repeated.
                played = played[-max(len(upcoming), len(played) // 2) :]
            elif seeds:  # a playlist never has its own seeds, and only those may be left
                seeds = []
            else:
                path = directory.path.decode(errors="replace")
                filter_note = " and that fit" if self._options.query or self._options.filter else ""
                raise NoCandidatesError(
                    f"Timbrel has no more tracks under {path} that MPD has too{filter_note}"
                )

    def _filter_usable_seeds(self, seeds: list[Seed]) -> list[Seed]:
        """Return the `seeds` that the daemon accepts, since one bad seed fails a request."""
        usable_seeds = []
        for seed in seeds:
            try:
                self._client.similar([seed], 1)
                usable_seeds.append(seed)
            except RefusedError as error:
                if error.code not in _BAD_SEED_CODES:
                    raise
        return usable_seeds

    def _generate_filters(self, directory: MusicDirectory) -> Iterator[Filter]:
        yield self._options.filter
        # Filtering by MPD's directories would exclude tracks that it reaches by other symlinks, so
        # that is the fallback for when all of the best tracks are outside its directory.
        directories = directory.directories
        if requested := self._options.filter.get("folder"):
            paths = [requested] if isinstance(requested, str | bytes | os.PathLike) else requested
            directories = directory.intersect_directories([os.fsencode(path) for path in paths])
        for batch in batched(directories, _MAX_FILTER_DIRECTORIES, strict=False):
            yield self._options.filter | {"folder": batch}

    def _request_playlist(
        self, seeds: list[Seed], played: list[Seed], count: int, track_filter: Filter
    ) -> list[Track] | None:
        """Return a playlist to follow `played`, or None if the daemon has nothing to seed it."""
        query, _, dj = self._options
        track_filter = track_filter | {"exclude": self._excluded_ids}
        try:
            return self._client.playlist(
                seeds, count, history=played, query=query, filter=track_filter, dj=dj
            )
        except RefusedError as error:
            if error.code == "unknown_track" and not (seeds or query):
                return None
            raise
