"""Two music directories that change at random, and a record of which song each file holds."""

import itertools
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from timbrel.evaluation.synthesis import STYLES, SYNTHESIS_RATE, synthesize_track, write_audio

SONG_SECONDS = 5
GAIN_BY_FORMAT = {"flac": 1.0, "mp3": 0.4, "opus": 0.7, "wav": 0.9}
FORMATS = tuple(GAIN_BY_FORMAT)
DIRECTORIES = ("main/a", "main/b", "main/ignorable", "disk")
CUE_IMAGE = Path("main/image.flac")
CUE_SONGS = ("first part", "second part")


class PreconditionError(Exception):
    """An event does not apply to the current state, and has changed nothing."""


def require_precondition(condition):
    if not condition:
        raise PreconditionError


def choose_item(rng, items):
    """Return a random one of `items`, or raise `PreconditionError` if there are none."""
    require_precondition(items := list(items))
    return rng.choice(items)


@cache
def encode_song(song, audio_format):
    """Return the bytes of a file that holds `song`: a number, or "image" for both `CUE_SONGS`."""
    if song == "image":
        samples = np.append(synthesize_track("piano", 900, 8), synthesize_track("metal", 901, 8))
    else:
        samples = synthesize_track(STYLES[song % len(STYLES)], song, SONG_SECONDS)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / f"song.{audio_format}"
        return write_audio(
            path, GAIN_BY_FORMAT[audio_format] * samples, rate=SYNTHESIS_RATE
        ).read_bytes()


class SimulatedLibrary:
    """The music under `root`. Its event methods make their choices with `rng`."""

    def __init__(self, root, rng, song_count):
        self.root, self.rng, self.song_count = root, rng, song_count
        self.song_by_path = {}
        """The paths are relative to `root`, and do not include `CUE_IMAGE`."""
        self.is_mounted, self.is_ignored = True, False
        self.needs_scan = True
        self._file_numbers = itertools.count()
        for directory in DIRECTORIES:
            (root / directory).mkdir(parents=True)
        (root / CUE_IMAGE).write_bytes(encode_song("image", "flac"))
        self.edit_cue_sheet()

    @property
    def music_directories(self):
        return [self.root / "main", self.root / "disk"]

    def add_file(self):
        require_precondition(not self._is_full())
        self.write_song(self.create_path(), self.choose_song())

    def copy_file(self):
        require_precondition(not self._is_full())
        path = self._choose_path()
        target = self.create_path().with_suffix(path.suffix)
        (self.root / path).copy(self.root / target)
        self.song_by_path[target] = self.song_by_path[path]

    def move_file(self):
        path = self._choose_path()
        target = self.create_path().with_suffix(path.suffix)
        (self.root / path).rename(self.root / target)
        self.song_by_path[target] = self.song_by_path.pop(path)

    def delete_file(self):
        path = self._choose_path()
        (self.root / path).unlink()
        del self.song_by_path[path]

    def transcode_file(self):
        path = self._choose_path()
        self.write_song(self.create_path(), self.song_by_path.pop(path))
        (self.root / path).unlink()

    def reencode_in_place(self):
        path = self._choose_path()
        self.write_song(path, self.song_by_path[path], self.rng.choice(FORMATS))

    def overwrite_file(self):
        path = self._choose_path()
        self.write_song(path, self.choose_song())

    def edit_cue_sheet(self):
        (self.root / CUE_IMAGE).with_suffix(".cue").write_text(
            'FILE "image.flac" WAVE\nTRACK 01 AUDIO\nINDEX 01 00:00:00\n'
            f"TRACK 02 AUDIO\nINDEX 01 00:0{self.rng.randint(7, 9)}:00\n"
        )

    def toggle_mount(self):
        source, target = ("disk", "unmounted") if self.is_mounted else ("unmounted", "disk")
        (self.root / source).rename(self.root / target)
        self.is_mounted = not self.is_mounted

    def toggle_ignore_marker(self):
        marker = self.root / "main/ignorable/.nomedia"
        marker.unlink() if self.is_ignored else marker.touch()
        self.is_ignored = not self.is_ignored

    def make_all_songs_visible(self):
        if not self.is_mounted:
            self.toggle_mount()
        if self.is_ignored:
            self.toggle_ignore_marker()
        for song in sorted(set(range(self.song_count)) - set(self.song_by_path.values())):
            self.write_song(self.create_path(), song)
        self.needs_scan = True

    def write_song(self, path, song, audio_format=None):
        (self.root / path).write_bytes(encode_song(song, audio_format or path.suffix[1:]))
        self.song_by_path[path], self.needs_scan = song, True

    def choose_song(self):
        return self.rng.randrange(self.song_count)

    def get_visible_paths(self):
        """Return the files of `song_by_path` that a scan finds."""
        is_hidden = {"disk": not self.is_mounted, "ignorable": self.is_ignored}
        return [path for path in self.song_by_path if not is_hidden.get(path.parent.name)]

    def get_visible_songs(self, excluded_directory=None):
        paths = (p for p in self.get_visible_paths() if str(p.parent) != excluded_directory)
        return {*CUE_SONGS, *(self.song_by_path[path] for path in paths)}

    def get_song(self, track):
        """Return the song in the file of `track`, a map from the daemon."""
        path = Path(track["path"]).relative_to(self.root)
        return CUE_SONGS[track["start"] > 0] if path == CUE_IMAGE else self.song_by_path[path]

    def _is_full(self):
        return len(self.song_by_path) >= 2 * self.song_count

    def _choose_path(self):
        """Return a file that is not on the unmounted disk."""
        paths = [path for path in self.song_by_path if self.is_mounted or path.parts[0] != "disk"]
        return choose_item(self.rng, paths)

    def create_path(self):
        directory = self.rng.choice(DIRECTORIES if self.is_mounted else DIRECTORIES[:-1])
        return Path(directory, f"{next(self._file_numbers)}.{self.rng.choice(FORMATS)}")
