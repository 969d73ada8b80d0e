"""The mapping between one user's songs on the server and the daemon's tracks."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from timbrel.common.escaping import encode_path
from timbrel_client import Track
from timbrel_client.subsonic.listing import ListedSong, ListedTrack, hash_song_fields, hash_track
from timbrel_client.subsonic.matching import match_songs, normalize_text
from timbrel_client.subsonic.responses import Fields


class SongLink(msgspec.Struct, gc=False):
    """A song and its matching track. The hashes detect an ID that has been reassigned."""

    song_id: str
    track_id: int
    artist_id: str
    directory_id: str
    song_field_hashes: tuple[int, ...]
    track_hash: int


class SongCatalog:
    """Holds only IDs. The song fields in a response are always fetched from the server."""

    def __init__(
        self,
        songs: Sequence[ListedSong],
        tracks: Sequence[ListedTrack],
        directory_ids_by_artist_name: dict[str, str],
    ) -> None:
        self.links_by_song: dict[str, SongLink] = {}
        self.links_by_track: dict[int, SongLink] = {}
        self.links_by_album: defaultdict[str, list[SongLink]] = defaultdict(list)
        self.links_by_artist: defaultdict[str, list[SongLink]] = defaultdict(list)
        self.directory_ids_by_artist_name = directory_ids_by_artist_name
        self.is_stale = False
        """Set by a request that detects a change in either library."""
        matches = match_songs(
            [song.metadata for song in songs], [track.metadata for track in tracks]
        )
        artist_ids: dict[str, str] = {}
        for match in matches:
            song = songs[match.song_index]
            self._add_link(song, tracks[match.track_index])
            artist_ids.update({name: artist_id for artist_id, name in song.artists})
        self.artist_ids_by_name = {
            normalize_text(name): artist_id for name, artist_id in artist_ids.items()
        }
        unmatched_songs = [song for song in songs if song.id not in self.links_by_song]
        self.unmatched_song_ids = {song.id for song in unmatched_songs}
        self.unmatched_album_ids = {song.album_id for song in unmatched_songs}
        self.unmatched_artist_ids = {
            artist_id for song in unmatched_songs for artist_id, _ in song.artists
        }
        self.unmatched_track_ids = {track.id for track in tracks} - self.links_by_track.keys()
        self.matched_track_fraction = len(self.links_by_track) / max(1, len(tracks))
        paths = (encode_path(tracks[match.track_index].path) for match in matches)
        self.root_directory = os.path.commonpath({*map(os.path.dirname, paths)} or {b"/"})
        """The deepest directory that contains all matched tracks."""
        counts = Counter(match.basis for match in matches)
        self.summary = (
            f"{len(matches):,} of the server's {len(songs):,} songs match: "
            f"{counts['path']:,} by path and {counts['tags']:,} by tags. "
            f"{len(self.unmatched_track_ids):,} of Timbrel's {len(tracks):,} tracks have no song."
        )

    def find_track_link(self, track: Track) -> SongLink | None:
        """Return the link of the daemon's `track`. A new or changed track sets `is_stale`."""
        link = self.links_by_track.get(track["id"])
        if link is not None and link.track_hash == hash_track(track):
            return link
        self.is_stale |= track["id"] not in self.unmatched_track_ids
        return None

    def find_song_link(self, song: Fields) -> SongLink | None:
        """Return the link of the server's `song`. A new or changed song sets `is_stale`."""
        link = self.links_by_song.get(song_id := str(song.get("id")))
        # Only fields that both have are compared, since they vary with the app and the method.
        if link is not None and all(
            listed == current or not (listed and current)
            for listed, current in zip(link.song_field_hashes, hash_song_fields(song), strict=True)
        ):
            return link
        self.is_stale |= song_id not in self.unmatched_song_ids
        return None

    def _add_link(self, song: ListedSong, track: ListedTrack) -> None:
        artist_ids = list(dict(song.artists))
        main_artist_id = artist_ids[0] if artist_ids else ""
        link = SongLink(
            song.id, track.id, main_artist_id, song.directory_id, song.field_hashes, track.hash
        )
        self.links_by_song[song.id] = link
        self.links_by_track.setdefault(track.id, link)
        self.links_by_album[song.album_id].append(link)
        for artist_id in artist_ids:
            self.links_by_artist[artist_id].append(link)
