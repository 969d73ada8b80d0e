"""A user who changes files, labels and playlists at random, against a real daemon."""

import random
import shlex
import shutil
import tempfile
from collections import Counter, deque
from pathlib import Path

from label_model import KIND, LabelModel
from library_simulation import (
    CUE_IMAGE,
    CUE_SONGS,
    PreconditionError,
    SimulatedLibrary,
    choose_item,
    require_precondition,
)
from playlist_simulation import PlaylistSimulation
from support import Daemon, run_program, wait_until
from timbrel_client import Client, RefusedError

TAGS = ("calm", "late night", "x", "workout")
TIMEOUT_SECONDS = 300
"""Long enough for a soak at the lowest priority on a busy machine."""


class UserSimulation:
    """A daemon, and models of its user data.

    `file_events`, `data_events` and `process_events` map each event to its weight in a long run.
    """

    def __init__(self, seed, song_count):
        self.directory, self.rng = Path(tempfile.mkdtemp()).resolve(), random.Random(seed)
        self.library = library = SimulatedLibrary(self.directory / "library", self.rng, song_count)
        self.labels, self.playlists = LabelModel(), PlaylistSimulation(self)
        self.event_counts, self.comparison_count = Counter(), 0
        self.recent_events = deque(maxlen=60)
        self._exports = []
        """The data of each export, with the `required_times` of the labels in it."""
        self._change_by_tag_edit = {}
        self._tracks = []
        self.file_events = {
            library.add_file: 10,
            library.copy_file: 4,
            library.move_file: 8,
            library.delete_file: 11,
            library.transcode_file: 6,
            library.reencode_in_place: 5,
            library.overwrite_file: 4,
            library.edit_cue_sheet: 2,
            library.toggle_mount: 3,
            library.toggle_ignore_marker: 3,
            self.prune_tracks: 3,
        }
        self.data_events = {
            self.set_label: 20,
            self.set_kind: 3,
            self.label_overwritten_file: 2,
            self.rename_tag: 2,
            self.delete_tag: 1,
            self.undo_tag_edit: 2,
            self.save_export: 1,
            self.import_old_exports: 1,
            self.playlists.create_fixed_playlist: 3,
            self.playlists.create_request_playlist: 2,
            self.playlists.insert_entry: 8,
            self.playlists.move_entry: 6,
            self.playlists.remove_entry: 6,
            self.playlists.edit_concurrently: 5,
            self.playlists.rename_playlist: 2,
            self.playlists.replace_playlist: 1,
            self.playlists.delete_playlist: 3,
            self.playlists.undo_playlist_change: 4,
        }
        self.process_events = {
            self.kill_daemon: 3,
            self.move_library: 2,
            self.create_backup: 2,
            self.restore_backup: 2,
            self.replace_state: 2,
        }
        for song in range(song_count):
            library.write_song(library.create_path(), song)
        self._create_daemon()

    def __enter__(self):
        return self

    def __exit__(self, error_type, error, traceback):
        if error:
            error.add_note(f"after {self.event_counts.total()} events: {[*self.recent_events]}")
        self.daemon.__exit__()
        shutil.rmtree(self.directory)

    def run_event(self, event):
        """Call `event`, and count it unless it did not apply."""
        self.recent_events.append(event.__name__)
        try:
            event()
        except PreconditionError:
            self.recent_events.pop()
            return
        self.event_counts[event.__name__] += 1
        self.library.needs_scan |= event in self.file_events

    def run_random_events(self, weights, count):
        for event in self.rng.choices(list(weights), weights.values(), k=count):
            self.run_event(event)

    def set_label(self):
        track = self.choose_track()
        self._send_label(track["id"], self.library.get_song(track))

    def set_kind(self):
        track, kind = self.choose_track(), self.rng.choice(("speech", None))
        self.daemon.client.set_kind(track["id"], kind)
        self.labels.set_label(self.library.get_song(track), KIND, kind)

    def label_overwritten_file(self):
        """Label a path before any scan has seen that it holds another song."""
        path = choose_item(self.rng, self.library.get_visible_paths())
        song = self.library.choose_song()
        self.library.write_song(path, song)
        self._send_label(str(self.library.root / path), song)
        self._wait_for_scan()

    def rename_tag(self):
        self._edit_tag(*self.rng.sample(TAGS, 2))

    def delete_tag(self):
        self._edit_tag(self.rng.choice(TAGS), None)

    def undo_tag_edit(self):
        """Undo one of the last three tag edits, by the number of its change or of the edit."""
        require_precondition(edits := self.labels.tag_edits)
        index = self.rng.randrange(max(0, len(edits) - 3), len(edits))
        edit_number = self._verify_tag_edits()[index]["edit"]
        change = self._change_by_tag_edit.get(edits.pop(index))
        if change and self.rng.random() < 0.5:
            self._request("undo", change=change)
        else:
            self._request("undo", edit=edit_number)

    def prune_tracks(self):
        self._request("prune")
        self.labels.allow_pruning({*CUE_SONGS, *self.library.song_by_path.values()})

    def save_export(self):
        data = self._request("export_labels", csv=True)["data"]
        self._exports.append((data, set(self.labels.required_times)))

    def import_old_exports(self):
        """Import two earlier exports, in any order and perhaps the same one twice."""
        for _ in range(2):
            data, required_times = choose_item(self.rng, self._exports)
            assert not self._request("import_labels", data=data)["unmatched"]
            self.labels.required_times |= required_times

    def kill_daemon(self):
        self.daemon.process.kill()
        self.daemon.process.wait()
        self._start_daemon()

    def move_library(self):
        self._stop_daemon()
        new_root = self.directory / f"library {self.event_counts.total()}"
        self.library.root = self.library.root.rename(new_root)
        self._start_daemon()

    def create_backup(self):
        backup = self.directory / "backup.sqlite"
        run_program("timbreld", "backup", backup, "--force", "--state", self.daemon.state)

    def restore_backup(self):
        """Restore the last backup, and run the import that `timbreld restore` prints."""
        backup = self.directory / "backup.sqlite"
        require_precondition(backup.exists())
        self._stop_daemon()
        output = run_program("timbreld", "restore", backup, "--state", self.daemon.state).stdout
        self._forget_changes()
        self._start_daemon()
        for line in output.splitlines():
            if line.strip().startswith("timbrel label --import"):
                self.daemon.run_cli(*shlex.split(line)[1:])

    def replace_state(self):
        """Start with an empty state, and import the latest automatic export among older ones."""
        self._stop_daemon()
        data = max((self.daemon.state / "exports").glob("*.csv")).read_bytes()
        self.daemon.__exit__()
        self._forget_changes()
        self._create_daemon()
        steps = [self._wait_for_scan, lambda: self._request("import_labels", data=data)]
        if self._exports:
            steps.append(self.import_old_exports)
        for step in self.rng.sample(steps, len(steps)):
            step()

    def wait_until(self, condition):
        wait_until(condition, TIMEOUT_SECONDS, interval=0.05)

    def choose_track(self):
        self._wait_for_scan()
        return self.rng.choice(self._tracks)

    def verify_state(self, *, with_files=False):
        """Compare the daemon with the models; `with_files` also waits for the playlists' files."""
        self._wait_for_scan()
        rejections = {
            (track["id"], tag)
            for tag in TAGS
            for track in self._request("answers", tag=tag, count=10_000)["tracks"]
            if not track["value"]
        }
        for track in self.daemon.client.tracks(state="indexed"):
            actual = dict.fromkeys(track["labels"], True)
            actual |= {tag: False for tag in TAGS if (track["id"], tag) in rejections}
            actual[KIND] = "speech" if track["kind"] == "speech" else None
            allowed = self.labels.get_allowed_values(song := self.library.get_song(track))
            for tag in (*TAGS, KIND):
                assert actual.get(tag) in allowed[tag], (song, tag, actual, allowed, track)
            self.comparison_count += 1
        self._verify_tag_edits()
        self.playlists.verify_playlists(with_files=with_files)

    def _verify_tag_edits(self):
        """Return the daemon's tag edits, oldest first, which must be the model's."""
        edits = sorted(self._request("changes", count=1)["edits"], key=lambda edit: edit["time"])
        actual = [(edit["tag"], edit["into"]) for edit in edits]
        assert actual == [edit[1:] for edit in self.labels.tag_edits], (
            actual,
            self.labels.tag_edits,
        )
        return edits

    def _send_label(self, track_reference, song):
        tag, value = self.rng.choice(TAGS), self.rng.choice((True, True, False, None))
        self._request("label", labels=[{"track": track_reference, "tag": tag, "value": value}])
        self.labels.set_label(song, tag, value)

    def _edit_tag(self, tag, new_tag):
        self._wait_for_scan()
        try:
            change = self._request("edit_tags", tags=[tag], into=new_tag)["change"]
        except RefusedError as error:
            assert error.code == "unknown_tag", error
            for song in self.library.get_visible_songs():
                assert None in self.labels.get_allowed_values(song)[tag], (song, error)
            raise PreconditionError from None
        self._change_by_tag_edit[self.labels.edit_tag(tag, new_tag)] = change

    def _wait_for_scan(self):
        """If files have changed, wait until the daemon has indexed exactly the visible ones."""
        if not self.library.needs_scan:
            return
        self._request("rescan")
        self.wait_until(self._is_idle)
        self._tracks = self.daemon.client.tracks(state="indexed")
        self._tracks.sort(key=lambda track: (track["path"], track["start"]))
        paths = [*self.library.get_visible_paths(), CUE_IMAGE, CUE_IMAGE]
        expected = sorted(str(self.library.root / path) for path in paths)
        assert [track["path"] for track in self._tracks] == expected, (self._tracks, expected)
        self.library.needs_scan = False

    def _is_idle(self):
        status = self.daemon.client.status()
        return status["idle"] and not status["pending"]

    def _stop_daemon(self):
        self.daemon.process.terminate()
        assert self.daemon.process.wait(TIMEOUT_SECONDS) == 0

    def _forget_changes(self):
        """Drop the numbers of changes, which belong to the database that was replaced."""
        self.playlists.undo_stack.clear()
        self._change_by_tag_edit.clear()

    def _create_daemon(self):
        self.daemon = Daemon()
        self.daemon.client.close()
        self.daemon.client = Client(self.daemon.endpoint, timeout=TIMEOUT_SECONDS)
        self.daemon.config = "settle_seconds = 0\n"
        self._start_daemon()

    def _start_daemon(self):
        self.daemon.music_directories = self.library.music_directories
        self.daemon.launch()
        self.wait_until(self.daemon.poll_status)
        self.library.needs_scan = True

    def _request(self, operation, /, **fields):
        return self.daemon.client.request(operation, **fields)
