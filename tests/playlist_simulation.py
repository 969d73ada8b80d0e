"""Random changes to saved playlists, and a reference model of what they should then hold."""

import itertools
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from pathlib import Path
from typing import NamedTuple

from library_simulation import choose_item, require_precondition
from timbrel_client import Client, RefusedError

NAMES = ("Dinner", "Road trip", "Running", "Study", "Sunday", "Work")
MAX_ENTRY_COUNT = 20


class Playlist(NamedTuple):
    """Fixed `songs`, or else all songs but `seed` that have a file outside `excluded_directory`."""

    songs: tuple | None = None
    seed: int | str | None = None
    excluded_directory: str | None = None
    output: str | None = None
    """Relative to the library's root."""


class PlaylistSimulation:
    """The playlist events of `simulation`."""

    def __init__(self, simulation):
        self.simulation, self.library, self.rng = simulation, simulation.library, simulation.rng
        self.playlists = {}
        self.comparison_count = 0
        self.undo_stack = deque(maxlen=5)
        """The number of each recent change, with `playlists` as they were before it."""
        self._file_numbers = itertools.count()

    def create_fixed_playlist(self):
        name = self._choose_unused_name()
        track_ids, songs = self._choose_tracks(4)
        result = self._request(
            "edit_playlist", name=name, create=True, edits=[{"insert": track_ids}]
        )
        self._record_change(result, {name: Playlist(songs)})

    def create_request_playlist(self):
        name = self._choose_unused_name()
        track_ids, (seed,) = self._choose_tracks(1)
        directory = self.rng.choice(("main/a", "main/b"))
        output = f"main/{next(self._file_numbers)}.m3u"
        track_filter = {
            "not_folder": str(self.library.root / directory),
            "kinds": ["music", "speech", "noise"],
        }
        result = self._request(
            "save_playlist",
            name=name,
            request={"seeds": track_ids, "filter": track_filter, "count": 1000},
            output=str(self.library.root / output),
            replace=False,
        )
        self._record_change(result, {name: Playlist(None, seed, directory, output)})

    def replace_playlist(self):
        name = choose_item(self.rng, self.playlists)
        track_ids, songs = self._choose_tracks(5)
        result = self._request("save_playlist", name=name, tracks=track_ids)
        assert result["replaced"]
        self._record_change(result, {name: Playlist(songs, output=self.playlists[name].output)})

    def rename_playlist(self):
        new_name = self._choose_unused_name()
        name = choose_item(self.rng, self.playlists)
        result = self._request("edit_playlist", name=name, edits=[{"rename": new_name}])
        self._record_change(result, {name: None, new_name: self.playlists[name]})

    def delete_playlist(self):
        require_precondition(len(self.playlists) >= 3)
        name = choose_item(self.rng, self.playlists)
        self._record_change(self._request("delete_playlist", name=name), {name: None})

    def undo_playlist_change(self):
        require_precondition(self.undo_stack)
        change, self.playlists = self.undo_stack.pop()
        self._request("undo", change=change)

    def insert_entry(self):
        self._edit_playlist([["insert"]])

    def move_entry(self):
        self._edit_playlist([["move"]])

    def remove_entry(self):
        self._edit_playlist([["remove"]])

    def edit_concurrently(self):
        """Two clients edit one revision at once, so that the later one's revision is stale."""
        actions = [[self.rng.choice(("move", "remove")), "insert"] for _ in range(2)]
        self._edit_playlist(actions)

    def verify_playlists(self, *, with_files):
        summaries = self._request("playlists")["playlists"]
        actual_outputs = sorted((summary["name"], summary["output"]) for summary in summaries)
        assert actual_outputs == sorted(
            (name, playlist.output and str(self.library.root / playlist.output))
            for name, playlist in self.playlists.items()
        ), (actual_outputs, self.playlists)
        for name, playlist in self.playlists.items():
            if playlist.songs is not None:
                self._read_entries(name)
            elif playlist.seed in self.library.get_visible_songs():
                self._verify_request_playlist(name)
            else:
                continue
            self.comparison_count += 1
            if with_files and playlist.output:
                self._verify_output_file(name)

    def _verify_request_playlist(self, name):
        playlist, tracks = self.playlists[name], self._fetch_playlist(name)["tracks"]
        excluded_directory = self.library.root / playlist.excluded_directory
        assert all(Path(track["path"]).parent != excluded_directory for track in tracks), name
        expected = self.library.get_visible_songs(playlist.excluded_directory) - {playlist.seed}
        actual = set(map(self.library.get_song, tracks))
        assert actual == expected, (name, playlist, actual, expected)

    def _verify_output_file(self, name):
        output = self.library.root / self.playlists[name].output

        def is_current():
            lines = output.read_text().splitlines()
            expected = [track["path"] for track in self._fetch_playlist(name)["tracks"]]
            return [line for line in lines if not line.startswith("#")] == expected

        self.simulation.wait_until(is_current)

    def _read_entries(self, name):
        """Verify the fixed playlist `name`. Return its revision, and its entry numbers in order."""
        actual, songs = self._fetch_playlist(name), self.playlists[name].songs
        entries = list(actual["tracks"])
        for entry in sorted(actual["missing"], key=lambda entry: entry["index"]):
            entries.insert(entry["index"], entry)
        visible_songs = self.library.get_visible_songs()
        actual_songs = [
            self.library.get_song(entry) if entry.get("state") == "indexed" else None
            for entry in entries
        ]
        expected_songs = [song if song in visible_songs else None for song in songs]
        assert actual_songs == expected_songs, (name, actual_songs, expected_songs, songs, entries)
        return actual["revision"], [entry["entry"] for entry in entries]

    def _edit_playlist(self, actions_by_client):
        """Send one `edit_playlist` request for each list of actions, all at the same time."""
        names = [name for name, playlist in self.playlists.items() if playlist.songs]
        name = choose_item(self.rng, names)
        songs = self.playlists[name].songs
        require_precondition(len(songs) < MAX_ENTRY_COUNT or "insert" not in actions_by_client[0])
        (track_id,), (new_song,) = self._choose_tracks(1)
        revision, entries = self._read_entries(name)
        requests = [
            [self._create_edit(action, entries, track_id) for action in actions]
            for actions in actions_by_client
        ]

        def send_edits(edits):
            with Client(self.simulation.daemon.endpoint, timeout=300) as client:
                try:
                    return client.request(
                        "edit_playlist", name=name, revision=revision, edits=edits
                    )
                except RefusedError as error:
                    assert error.code == "conflict", error
                    return None

        with ThreadPoolExecutor() as executor:
            outcomes = list(zip(executor.map(send_edits, requests), requests, strict=True))
        song_by_entry, changed_entries = dict(zip(entries, songs, strict=True)), set()
        accepted = [outcome for outcome in outcomes if outcome[0]]
        for result, edits in sorted(accepted, key=lambda outcome: outcome[0]["change"]):
            assert not {edit.get("move") for edit in edits} & changed_entries, "missed conflict"
            for edit in edits:
                if "remove" in edit:
                    song_by_entry.pop(edit["remove"], None)  # `entries` keeps its position
                    changed_entries.add(edit["remove"])
                    continue
                if "move" in edit:
                    entries.remove(entry := edit["move"])
                    changed_entries.add(entry)
                else:
                    (entry,) = result["inserted"]
                    song_by_entry[entry] = new_song
                index = entries.index(edit["before"]) if "before" in edit else len(entries)
                entries.insert(index, entry)
            songs = tuple(song_by_entry[entry] for entry in entries if entry in song_by_entry)
            self._record_change(result, {name: replace(self.playlists[name], songs=songs)})
        for result, edits in outcomes:
            assert result or {edit.get("move") for edit in edits} & changed_entries, (
                f"false conflict: {outcomes}"
            )

    def _create_edit(self, action, entries, track_id):
        entry = self.rng.choice(entries)
        if action == "remove":
            return {"remove": entry}
        edit = {"move": entry} if action == "move" else {"insert": [track_id]}
        before = self.rng.choice(entries)
        return edit if before == entry else edit | {"before": before}

    def _record_change(self, result, updates):
        """Apply `updates`, which map names to playlists or to None, and remember how to undo."""
        self.undo_stack.append((result["change"], self.playlists))
        merged = self.playlists | updates
        self.playlists = {name: playlist for name, playlist in merged.items() if playlist}

    def _choose_unused_name(self):
        return choose_item(self.rng, [name for name in NAMES if name not in self.playlists])

    def _choose_tracks(self, count):
        """Return `count` track ids, which may repeat, and their songs."""
        tracks = [self.simulation.choose_track() for _ in range(count)]
        return [track["id"] for track in tracks], tuple(map(self.library.get_song, tracks))

    def _fetch_playlist(self, name):
        return self._request("playlists", name=name)["playlists"][0]

    def _request(self, operation, /, **fields):
        return self.simulation.daemon.client.request(operation, **fields)
