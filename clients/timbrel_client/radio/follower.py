"""Follows MPD, and refills its queue whenever that runs low."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

import mpd

from timbrel.common.escaping import format_track_name
from timbrel_client import Client, ClientError, RefusedError, Track
from timbrel_client.radio.mpd_connection import Address, is_permission_error
from timbrel_client.radio.music_directory import MusicDirectory, locate_music_directory
from timbrel_client.radio.picker import (
    NO_MATCHING_TRACKS_MESSAGE,
    NoCandidatesError,
    QueueOptions,
    TrackPicker,
)
from timbrel_client.radio.play_history import HISTORY_LENGTH, PlayHistory
from timbrel_client.radio.player import Player, Song

_MAX_LOOKUP_SONGS = 10
"""The number of recent songs that may be looked up to locate the music directory."""
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.25, 10.0
_HEARTBEAT_SECONDS = 60.0
"""An MPD whose machine has lost power closes no connection, so an idle one is probed."""
_PLAYBACK_STATUS_KEYS = ("playlist", "songid", "state")
_PERMANENT_ERROR_CODES = ("bad_request", "unknown_tag", "unknown_track", "ambiguous", "too_large")


class QueueFollower:
    """Follows one MPD, through restarts of it and of the daemon."""

    def __init__(
        self,
        client: Client,
        options: QueueOptions,
        *,
        ahead: int,
        directory: bytes | None,
        log: Callable[[str], None],
    ) -> None:
        self._client, self._ahead, self._log = client, ahead, log
        self._history, self._picker = PlayHistory(), TrackPicker(client, options)
        self._configured_directory = directory
        self._reported_directory: bytes | None = None
        self._detected_directory: bytes | None = None
        self._problem_key: str | None = None
        self._retry_delay = _MIN_RETRY_SECONDS

    def run(self, addresses: list[Address]) -> NoReturn:
        """Run until interrupted, or until an error that a retry cannot fix."""
        self._validate_options()
        while True:
            try:
                with closing(Player(addresses)) as player:
                    self._follow_player(player)
            except (mpd.MPDError, OSError, UnicodeError) as error:
                if is_permission_error(error):
                    hint = "give the password as MPD_HOST=PASSWORD@HOST"
                    raise ClientError(f"MPD says: {_describe_mpd_error(error)}; {hint}") from None
                address_list = " or ".join(map(str, addresses))
                time.sleep(
                    self._report_and_back_off(
                        "MPD", f"cannot reach MPD at {address_list}: {_describe_mpd_error(error)}"
                    )
                )

    def refill_queue(self, player: Player) -> None:
        """Append tracks if too few remain in the queue of `player`."""
        status = player.client.status()
        if status["state"] == "stop" or "song" not in status:
            return
        position, length = int(status["song"]), int(status["playlistlength"])
        start = max(0, position - HISTORY_LENGTH)
        queue = player.get_entries(start, position + 1 + self._ahead)
        previous, upcoming = queue[: position - start], queue[position - start :]
        # If the queue has changed since the status, another refill is about to start.
        if not upcoming or upcoming[0].id != status["songid"] or upcoming[0].song.is_stream:
            return
        self._history.record_playing(upcoming[0], upcoming[1:])
        needed_count = self._count_needed_tracks(status, length - position - 1)
        if needed_count <= 0:
            return
        self._history.record_earlier(previous)
        self._history.record_queued(upcoming)
        directory = self._find_music_directory(
            [upcoming[0].song, *reversed(self._history.songs[-_MAX_LOOKUP_SONGS:])]
        )
        if status["random"] == "1" and status["consume"] != "1":  # the rest has been played
            upcoming = upcoming[:1]
        for tracks in self._picker.generate_candidates(
            directory, self._history, upcoming, needed_count
        ):
            current_status = player.client.status()
            if any(current_status.get(key) != status.get(key) for key in _PLAYBACK_STATUS_KEYS):
                return  # the listener has acted meanwhile, which starts another refill
            if self._append_tracks(player, directory, tracks, needed_count):
                self._problem_key = None
                return  # this change also starts one, in case too few were added

    def _validate_options(self) -> None:
        while True:
            try:
                return self._picker.validate_options()
            except ClientError as error:
                if isinstance(error, RefusedError) and error.code in _PERMANENT_ERROR_CODES:
                    raise
                time.sleep(
                    self._report_and_back_off(getattr(error, "code", str(error)), str(error))
                )

    def _follow_player(self, player: Player) -> NoReturn:
        # This also verifies the password, before the message below is logged.
        self._history.remap_entry_ids(player.get_entries())
        self._reported_directory = player.get_music_directory()
        self._picker.reset_exclusions()
        self._log(f"Following MPD at {player.address}")
        while True:
            try:
                self.refill_queue(player)
                if self._problem_key == "MPD":  # other problems end only once tracks are added
                    self._problem_key = None
                timeout = _HEARTBEAT_SECONDS
            except NoCandidatesError as error:  # a search without results is costly
                timeout = self._report_and_back_off(str(error), str(error), _HEARTBEAT_SECONDS)
            except ClientError as error:
                timeout = self._report_and_back_off(getattr(error, "code", str(error)), str(error))
            except mpd.CommandError as error:
                if is_permission_error(error):
                    raise
                timeout = self._report_and_back_off(
                    str(error), f"MPD says: {_describe_mpd_error(error)}"
                )
            if "database" in player.wait_for_changes(timeout):
                self._picker.reset_exclusions()

    def _report_and_back_off(
        self, problem_key: str, message: str, max_delay: float = _MAX_RETRY_SECONDS
    ) -> float:
        """Log `message` once while `problem_key` lasts. Return the retry delay in seconds."""
        if problem_key != self._problem_key:
            self._log(f"Waiting: {message}")
            self._problem_key, self._retry_delay = problem_key, _MIN_RETRY_SECONDS
        else:
            self._retry_delay = min(2 * self._retry_delay, max_delay)
        return self._retry_delay

    def _count_needed_tracks(self, status: dict[str, str], remaining_count: int) -> int:
        if status["repeat"] == "1" and status["consume"] != "1":  # it never runs out
            return 0
        if status["random"] == "1":
            # MPD hides its order, and reports only whether a next song exists.
            if status["consume"] == "1":
                return self._ahead + 1 - int(status["playlistlength"])
            # In single mode there is never a next song.
            return self._ahead if "nextsong" not in status and status["single"] == "0" else 0
        return self._ahead - remaining_count

    def _find_music_directory(self, songs: list[Song]) -> MusicDirectory:
        reported, detected = self._reported_directory, self._detected_directory
        candidates = [path for path in dict.fromkeys([reported, detected]) if path]
        path = (
            self._configured_directory
            or locate_music_directory(self._client, songs, candidates)
            or detected
            or reported
        )
        if path is None:
            raise NoCandidatesError(NO_MATCHING_TRACKS_MESSAGE)
        if path != detected:
            self._detected_directory = path
            self._picker.reset_exclusions()
        return MusicDirectory(self._client, path)

    def _append_tracks(
        self, player: Player, directory: MusicDirectory, tracks: list[Track], max_count: int
    ) -> int:
        added_count = 0
        for track in tracks:
            if (song := directory.to_song(track)) is None:
                continue
            if entry := player.append_song(song, track["stop"]):
                self._history.record_automatic_entry(entry)
                self._log(f"Added {format_track_name(track)}")
                if (added_count := added_count + 1) == max_count:
                    break
            else:
                self._picker.exclude_track(track)
        return added_count


def _describe_mpd_error(error: Exception) -> str:
    return getattr(error, "msg", None) or getattr(error, "strerror", None) or str(error)
