"""Caches the song catalogs of recent users, and rebuilds those that are out of date."""

import asyncio
import hmac
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from timbrel_client import AsyncClient, ClientError
from timbrel_client.http_server import HttpError
from timbrel_client.subsonic.api_client import ApiClient
from timbrel_client.subsonic.errors import (
    GENERIC_ERROR,
    InvalidResponseError,
    NoMatchError,
    SubsonicError,
)
from timbrel_client.subsonic.listing import list_artist_directories, list_songs, list_tracks
from timbrel_client.subsonic.radio_history import RadioHistory
from timbrel_client.subsonic.song_catalog import SongCatalog

_MAX_USERS = 16
_MAX_AGE_SECONDS = 30 * 60
_BUILD_WAIT_SECONDS = 8.0
"""How long after a build starts requests wait for it. Apps time out after about ten seconds."""
_COOLDOWN_FACTOR = 10
"""The delay after a build, as a multiple of its duration. It bounds the load on the server."""
_MAX_RETRY_DELAY_SECONDS = 30.0


@dataclass
class _CacheEntry:
    """One user's state, with the catalog's build schedule in `time.monotonic` seconds."""

    radio_history: RadioHistory = field(default_factory=RadioHistory)
    catalog: SongCatalog | None = None
    build_task: asyncio.Task[None] | None = None
    wait_deadline: float = -math.inf
    expiry_time: float = -math.inf
    next_build_time: float = -math.inf


class CatalogCache:
    """Keeps one catalog per user, since a server may show different songs to each."""

    def __init__(self, daemon: AsyncClient, log: Callable[[str], None]) -> None:
        self._daemon, self._log = daemon, log
        self._entries: dict[bytes, _CacheEntry] = {}  # the least recently used comes first
        self._hash_key = secrets.token_bytes(32)
        self._build_lock = asyncio.Lock()  # a build holds both libraries in memory

    async def get_catalog(self, api: ApiClient, *, wait_if_stale: bool = False) -> SongCatalog:
        """Return the catalog of the authenticated user of `api`, or raise `NoMatchError`."""
        entry = self.rebuild_if_due(api)
        if entry.build_task is not None and (entry.catalog is None or wait_if_stale):
            timeout = max(0, entry.wait_deadline - time.monotonic())
            await asyncio.wait([entry.build_task], timeout=timeout)
        if entry.catalog is None:
            message = "Timbrel has not matched the server's songs yet; try later"
            raise NoMatchError(GENERIC_ERROR, message)
        return entry.catalog

    def get_radio_history(self, api: ApiClient) -> RadioHistory:
        """Return the history of the user of `api`, which outlives a rebuild of their catalog."""
        return self._get_entry(api).radio_history

    def rebuild_if_due(self, api: ApiClient) -> _CacheEntry:
        """Return the entry of the user of `api`, starting a build if it is stale or expired."""
        entry, now = self._get_entry(api), time.monotonic()
        is_due = not entry.catalog or entry.catalog.is_stale or now > entry.expiry_time
        if is_due and entry.build_task is None and now >= entry.next_build_time:
            entry.wait_deadline = now + _BUILD_WAIT_SECONDS
            # The task outlives its request, so an app that times out does not restart the build.
            entry.build_task = asyncio.create_task(
                self._build_catalog(entry, api.create_listing_client())
            )
        return entry

    def _get_entry(self, api: ApiClient) -> _CacheEntry:
        key = hmac.digest(self._hash_key, api.user_key, "sha256")  # so no API key is retained
        entry = self._entries[key] = self._entries.pop(key, _CacheEntry())
        if len(self._entries) > _MAX_USERS:
            evicted_entry = self._entries.pop(next(iter(self._entries)))
            if evicted_entry.build_task is not None:
                evicted_entry.build_task.cancel()
        return entry

    async def _build_catalog(self, entry: _CacheEntry, api: ApiClient) -> None:
        async with self._build_lock:
            start_time = time.monotonic()
            try:
                tracks = await list_tracks(self._daemon)
                songs = await list_songs(api)
                directory_ids = await list_artist_directories(api)
                entry.catalog = await asyncio.to_thread(SongCatalog, songs, tracks, directory_ids)
            except (ClientError, HttpError, InvalidResponseError, SubsonicError) as error:
                # The server's message could quote the credentials.
                reason = f"error {error.code}" if isinstance(error, SubsonicError) else error
                self._log(f"The songs could not be listed: {reason}")
                max_cooldown = _MAX_RETRY_DELAY_SECONDS
            else:
                entry.expiry_time = time.monotonic() + _MAX_AGE_SECONDS
                self._log(entry.catalog.summary)
                max_cooldown = _MAX_AGE_SECONDS
            finally:
                entry.build_task = None
            now = time.monotonic()
            entry.next_build_time = now + min(_COOLDOWN_FACTOR * (now - start_time), max_cooldown)
