"""A large synthetic library: empty files, and a database of vectors mixed from real ones."""

import os
from contextlib import closing
from pathlib import Path

import numpy as np

from timbrel.common.file_version import FileVersion, InodeInfo
from timbrel.common.musical_keys import key_fields
from timbrel.formats.probe_result import ProbeResult, TrackSpan
from timbrel.formats.track_description import TrackDescription
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import (
    FINGERPRINT_KEY,
    ExtractorResult,
    TrackAnalysis,
    compute_fact_key,
)
from timbrel.pipeline.kind_classifier import KindModel
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.scanning.directory_reader import WriteDebouncer
from timbrel.scanning.directory_tree import DirectoryTree
from timbrel.scanning.file_filters import IgnorePatterns
from timbrel.storage.analysis import analysis_results, stored_models
from timbrel.storage.catalog import directories, track_identity
from timbrel.storage.database.connections import DATABASE_FILE_NAME, Database
from timbrel.storage.database.sql import open_read_only

TRACKS_PER_ALBUM, ALBUMS_PER_ARTIST = 10, 2
GENRE_COUNT, TAG_COUNT = 20, 500


class VectorMixer:
    """Mixes synthetic vectors from those of the analyzed library in `state_directory`.

    An artist is a weighted sum of two source vectors. Each track adds two more, and the difference
    between the halves of a source track.
    """

    def __init__(self, state_directory):
        with closing(open_read_only(Path(state_directory, DATABASE_FILE_NAME))) as db:
            self.model = stored_models.load_model(db, stored_models.get_serving_model_id(db))
            source_vectors = analysis_results.sample_vectors(db, self.model, 10**6)
            self.differences = analysis_results.load_differences(db, self.model)[:, 1]
            self.fingerprint = analysis_results.get_result_data(db, 1, FINGERPRINT_KEY)
        self.mean = source_vectors.mean(axis=0)
        self.centered_vectors = source_vectors - self.mean
        self.kinds_key = KindModel.load(None, registry := PluginRegistry()).key
        (self.fact_key,) = map(compute_fact_key, registry.create_facts())

    def create_analysis(self, vector, difference, rng):
        """Return a `TrackAnalysis` with `vector` and `difference`, and a random tempo and key."""
        views = (np.split(array, self.model.space.bounds[1:-1]) for array in (vector, difference))
        results = dict(zip(self.model.keys, map(ExtractorResult, *views, strict=True), strict=True))
        facts = {
            "bpm": round(rng.uniform(60, 180), 1),
            **key_fields(*divmod(int(rng.integers(24)), 2)),
        }
        results |= {
            self.kinds_key: ExtractorResult({"kind": "music"}),
            self.fact_key: ExtractorResult(facts),
        }
        return TrackAnalysis(
            results | {FINGERPRINT_KEY: ExtractorResult(self.fingerprint)},
            Coverage.EXCERPTS,
            "pyav 1",
        )

    def mix_album(self, artist, album):
        """Return the vectors, the half-track differences and the two source rows of `artist`.

        The first two have shape (TRACKS_PER_ALBUM, D).
        """
        parent_rows = np.random.default_rng(artist).integers(len(self.centered_vectors), size=2)
        rng = np.random.default_rng([artist, album])
        track_sources = self.centered_vectors[
            rng.integers(len(self.centered_vectors), size=(2, TRACKS_PER_ALBUM))
        ]
        differences = self.differences[
            rng.integers(len(self.differences), size=(2, TRACKS_PER_ALBUM))
        ]
        track_offsets = (rng.uniform(0.2, 0.6, (2, TRACKS_PER_ALBUM, 1)) * track_sources).sum(
            axis=0
        ) + 0.5 * differences[0]
        vectors = (
            self.mean
            + rng.uniform(0.4, 0.7, 2) @ self.centered_vectors[parent_rows]
            + track_offsets
        )
        return vectors.astype(np.float32), differences[1], parent_rows


def create_library(mixer, music_directory, state_directory, track_count):
    """Write `track_count` empty files and their database. Two artists in three have labels."""
    for album_index in range(track_count // TRACKS_PER_ALBUM):
        artist, album = divmod(album_index, ALBUMS_PER_ARTIST)
        (directory := music_directory / f"{artist % 100}" / f"{artist}" / f"{album}").mkdir(
            parents=True
        )
        for track in range(TRACKS_PER_ALBUM):
            (path := directory / f"{track}.flac").touch()
            os.utime(path, (0, 0))
    state_directory.mkdir()
    tree = DirectoryTree(
        [os.fsencode(music_directory)],
        b"",
        IgnorePatterns([]),
        WriteDebouncer(0),
        lambda directory: set(),
    )
    with closing(Database(state_directory / DATABASE_FILE_NAME)) as database:
        database.db.execute("PRAGMA cache_size = -1000000")
        with database.write() as db:
            stored_models.set_serving_model(
                db, stored_models.add_model(db, mixer.model), mixer.model.keys
            )
        listings = tree.walk_all()
        while batch := [listing for _, listing in zip(range(2000), listings, strict=False)]:
            with database.write() as db:
                for listing in batch:
                    directories.apply_listing(db, listing)
                    if listing.stat_signatures:
                        _add_album(db, mixer, listing)


def _add_album(db, mixer, listing):
    artist, album = map(int, listing.path.split(b"/")[-2:])
    vectors, differences, (genre_row, mood_row) = mixer.mix_album(artist, album)
    tags = (
        (f"genre{genre_row % GENRE_COUNT}", "genre"),
        (f"mood{mood_row % (TAG_COUNT - GENRE_COUNT)}", "mood"),
    )
    rng = np.random.default_rng([artist, album, 1])
    for index, (name, stat_signature) in enumerate(sorted(listing.stat_signatures.items())):
        file = FileVersion(os.path.join(listing.path, name), stat_signature)
        artist_name = f"Artist {artist}"
        description = TrackDescription(
            artist_name, (artist_name,), f"Album {artist}.{album}"
        )._replace(
            title=f"Song {rng.integers(10**6)}",
            year=1960 + artist % 65,
            labels=tags if artist % 3 else (),
        )
        span = TrackSpan(0.0, None, rng.uniform(90, 420), description)
        probe = ProbeResult(
            InodeInfo.from_stat(os.stat(file.path)), rng.bytes(16), rng.bytes(16), [span]
        )
        track_identity.apply_probe(db, track_identity.FileMatch(file, probe))
        (recording_id,) = db.execute("SELECT max(id) FROM recordings").fetchone()
        analysis_results.store_analysis(
            db, recording_id, mixer.create_analysis(vectors[index], differences[index], rng)
        )
        # A random signature marks the fingerprint as compared, with no duplicate.
        query = "UPDATE signatures SET signature = ? WHERE recording = ?"
        db.execute(query, (rng.bytes(16), recording_id))
