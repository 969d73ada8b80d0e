"""The handlers under /audio and /cover, which serve the media of indexed tracks by ID."""

import asyncio
import os
import re
from contextlib import suppress

from aiohttp import web

from timbrel.common.escaping import encode_path
from timbrel_client import AsyncClient, Track
from timbrel_client.http_server import HttpError
from timbrel_client.web.access_control import AccessKeys, matches_secret
from timbrel_client.web.cover_art import find_cover
from timbrel_client.web.wav_transcoder import UndecodableError, WavTranscoder

# The formats that browsers usually play. The system's MIME table is not used, since it would
# serve a file named .html as a page.
_MEDIA_TYPE_BY_EXTENSION = {
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".m4b": "audio/mp4",
    ".mp3": "audio/mpeg",
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
    ".opus": "audio/ogg",
    ".wav": "audio/wav",
    ".webm": "audio/webm",
}
_BYTE_RANGE = re.compile(r"bytes=([0-9]{1,18})-([0-9]{0,18})")
"""The form of Range header that browsers send. HTTP lets a server ignore any other."""


class MediaHandlers:
    """Serves audio and cover art to requests that have the track's key."""

    def __init__(self, client: AsyncClient, keys: AccessKeys) -> None:
        self._client, self._keys = client, keys

    async def serve_audio(self, request: web.Request) -> web.StreamResponse:
        """Return a track or a byte range of it: its file if browsers play that, or else WAV.

        The page adds `wav` to the query when its browser has refused the file.
        """
        track, path = await self._resolve_track(request)
        media_type = _MEDIA_TYPE_BY_EXTENSION.get(os.path.splitext(path)[1].lower())
        is_whole_file = not track["start"] and track["stop"] is None
        if media_type and is_whole_file and "wav" not in request.query:
            return web.FileResponse(path, headers={"Content-Type": media_type})
        try:
            duration = track["duration"] or 0
            transcoder = await asyncio.to_thread(WavTranscoder, path, track["start"], duration)
        except UndecodableError:
            raise HttpError(422, "its audio cannot be decoded", "unreadable") from None
        return await _stream_wav(request, transcoder)

    async def serve_cover(self, request: web.Request) -> web.Response:
        """Return a track's cover art, or status 204 if it has none."""
        _, path = await self._resolve_track(request)
        if cover := await asyncio.to_thread(find_cover, path):
            return web.Response(body=cover.data, content_type=cover.media_type)
        return web.Response(status=204)

    async def _resolve_track(self, request: web.Request) -> tuple[Track, str]:
        """Return the track that `request` names and its local path, or raise `HttpError`."""
        track_id = int(request.match_info["track_id"])
        if not matches_secret(request.query.get("key", ""), self._keys.derive_track_key(track_id)):
            raise HttpError(401, f"`key` is not valid for track {track_id}", "locked")
        # The page shows these messages after the track's title.
        if not (tracks := await self._client.tracks(ids=[track_id])):
            raise HttpError(404, "it is no longer in the library", "unknown_track")
        if tracks[0]["state"] != "indexed":
            raise HttpError(404, f"it is {tracks[0]['state']}", "unknown_track")
        path = os.fsdecode(encode_path(tracks[0]["path"]))
        if not await asyncio.to_thread(_is_readable_file, path):  # a disk may have to spin up
            raise HttpError(404, "its file cannot be read on this machine", "unknown_track")
        return tracks[0], path


def _is_readable_file(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


async def _stream_wav(request: web.Request, transcoder: WavTranscoder) -> web.StreamResponse:
    """Send the output of `transcoder`, or the byte range of it that `request` asks for."""
    size = transcoder.size
    start, stop = 0, size
    response = web.StreamResponse(headers={"Accept-Ranges": "bytes", "Content-Type": "audio/wav"})
    if match := _BYTE_RANGE.fullmatch(request.headers.get("Range", "")):
        start, stop = int(match[1]), min(size, int(match[2] or size) + 1)
        if start >= stop:
            return web.Response(status=416, headers={"Content-Range": f"bytes */{size}"})
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    response.content_length = stop - start
    if request.method != "HEAD":
        chunks = transcoder.read_range(start, stop)
        with suppress(ConnectionError):  # a browser disconnects at every seek
            await response.prepare(request)
            while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
                await response.write(chunk)
        # Not in a `finally`: if shutdown cancels this task, a thread may still be decoding.
        transcoder.close()
    return response
