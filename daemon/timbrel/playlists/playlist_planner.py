"""Turning a `playlist` request into tracks in playing order."""

from typing import Annotated

import msgspec

from timbrel.common.errors import RequestError
from timbrel.playlists.sequencing import SequencingOptions, sequence_playlist
from timbrel.protocol import MAX_COUNT
from timbrel.search.planner import QueryPlanner
from timbrel.search.request_types import Count, Id, QueryRequest, SeedList
from timbrel.search.search_context import SearchContext
from timbrel.search.track_resolver import find_tracks
from timbrel.storage.catalog.track_queries import Track

_DEFAULT_COUNT = 20
_HISTORY_SEED_COUNT = 5
_TYPICAL_TRACK_MINUTES = 3


class PlaylistRequest(QueryRequest, frozen=True):
    """A `playlist` request."""

    count: Count | None = None  # type: ignore[assignment]
    minutes: Annotated[float, msgspec.Meta(gt=0, le=10**6)] | None = None
    history: SeedList = msgspec.field(default_factory=list)
    vary_artists: bool = True
    dj: bool = False
    vary: Id | None = None


class PlaylistPlanner(QueryPlanner):
    """Plans a playlist that stays near its seeds, with each track following from the last."""

    def __init__(self, context: SearchContext, request: PlaylistRequest) -> None:
        self._request, seeds = request, request.seeds
        self._history = [t for item in request.history for t in find_tracks(context.db, item)]
        if not seeds and request.query is None and request.history:
            rows = context.index.find_live_rows(self._history)[-_HISTORY_SEED_COUNT:]
            if not (seeds := context.index.table.tracks[rows].tolist()):
                raise RequestError("unknown_track", "no track of the `history` is indexed")
        super().__init__(context, msgspec.structs.replace(request, seeds=seeds))

    def generate_tracks(self) -> list[Track]:
        """Return the playlist's tracks, each with its `score`."""
        request, plan = self._request, self.create_plan(separate_seeds=bool(self._request.seeds))
        count = request.count or (MAX_COUNT if request.minutes else _DEFAULT_COUNT)
        count_by_length = round((request.minutes or MAX_COUNT**2) / _TYPICAL_TRACK_MINUTES) + 1
        # With no history, the playlist follows on from its seed.
        played_ids = [*plan.seed_track_ids[-MAX_COUNT:], *self._history]
        options = SequencingOptions(request.vary_artists, request.dj, request.vary)
        tracks, seconds = [], 0.0
        for track in sequence_playlist(
            self._context.db, plan, played_ids, min(count, count_by_length), options
        ):
            tracks.append(track)
            seconds += track["duration"] or 0
            if len(tracks) == count or (request.minutes and seconds >= 60 * request.minutes):
                break
        return tracks
