"""Ranking albums and artists, each by its best few tracks."""

import os
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from timbrel.formats.text_normalization import get_match_key
from timbrel.formats.track_description import VARIOUS_ARTISTS
from timbrel.search.executor import Hits, SearchExecutor
from timbrel.search.rankings import Ranking
from timbrel.storage.catalog import track_queries
from timbrel.storage.catalog.track_queries import Track, fetch_tracks, get_release_key
from timbrel.storage.database import Connection

_SCORED_TRACK_COUNT = 3
_MAX_GROUP_SIZE = 2000
_MAX_SEARCH_WIDTH = 100_000


class RankedGroup(NamedTuple):
    """An artist or an album."""

    artist: str | None
    best_tracks: Hits
    album_track_ids: Sequence[int] = ()


class GroupRanker(NamedTuple):
    """Ranks groups of the tracks of `executor` under `ranking`."""

    db: Connection
    executor: SearchExecutor
    ranking: Ranking

    def rank_artists(self, excluded_keys: set[str], count: int) -> list[RankedGroup]:
        """Return the best `count` artists, ignoring tracks that credit any of `excluded_keys`."""

        def get_keys(track: Track) -> list[str]:
            keys = track_queries.get_artist_keys(track)
            return keys if excluded_keys.isdisjoint(keys) else []

        groups = []
        for key, track in self._find_best_tracks(get_keys, count):
            name = next(name for name in track["artists"] if get_match_key(name) == key)
            track_ids = track_queries.find_artist_tracks(self.db, key, _MAX_GROUP_SIZE)
            groups.append(RankedGroup(name, self._rank_members(track_ids)))
        return _select_best_groups(groups, count)

    def rank_albums(self, seed_track_ids: Sequence[int], count: int) -> list[RankedGroup]:
        """Return the best `count` albums, other than those of `seed_track_ids`."""
        excluded = {None, *map(get_release_key, fetch_tracks(self.db, seed_track_ids))}
        groups = []
        for key, track in self._find_best_tracks(lambda t: {get_release_key(t)} - excluded, count):
            named_ids = (
                track_queries.find_album_tracks(self.db, key, _MAX_GROUP_SIZE) if key else []
            )
            members = [t for t in fetch_tracks(self.db, named_ids) if get_release_key(t) == key]
            members = sorted(members, key=_get_album_position) or [track]
            track_ids = [member["id"] for member in members]
            best_tracks = self._rank_members(track_ids)
            groups.append(RankedGroup(get_album_artist(members), best_tracks, track_ids))
        return _select_best_groups(groups, count)

    def _rank_members(self, track_ids: Sequence[int]) -> Hits:
        rows = self.executor.filter_tracks(track_ids)
        return self.executor.rank_rows(self.ranking, rows, _SCORED_TRACK_COUNT)

    def _find_best_tracks[K: Hashable](
        self, get_keys: Callable[[Track], Collection[K]], count: int
    ) -> list[tuple[K, Track]]:
        """Return the keys of somewhat more than `count` groups, each with its best track."""
        group_count, width = 2 * count + 10, 10 * count + 50
        while True:
            track_ids = self.executor.find_top_k(self.ranking, width).tracks.tolist()
            best_tracks: dict[K, Track] = {}
            for track in fetch_tracks(self.db, track_ids):
                for key in get_keys(track):
                    best_tracks.setdefault(key, track)
            is_exhausted = len(track_ids) < width or width >= _MAX_SEARCH_WIDTH
            if len(best_tracks) >= group_count or is_exhausted:
                return list(best_tracks.items())[:group_count]
            width *= 4


def get_album_artist(tracks: Sequence[Track]) -> str | None:
    """Return the artist of an album's `tracks`: as tagged, or the one on most of them."""
    names = [track["artists"][0] for track in tracks if track["artists"]]
    commonest = max(dict.fromkeys(names), key=names.count, default=None)
    is_various = commonest and 2 * names.count(commonest) <= len(names)
    name: str | None = tracks[0]["album_artist"] or (VARIOUS_ARTISTS if is_various else commonest)
    return name


def _get_album_position(track: Track) -> tuple[int, int, bytes, float]:
    numbers = (track["disc_number"] or 0, track["track_number"] or 0)
    return *numbers, os.fsencode(track["path"]), track["start"]


def _select_best_groups(groups: list[RankedGroup], count: int) -> list[RankedGroup]:
    nonempty = (group for group in groups if len(group.best_tracks.rows))
    return sorted(nonempty, key=lambda group: -group.best_tracks.scores.mean())[:count]
