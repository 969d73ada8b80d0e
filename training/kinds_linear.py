"""Add the linear classifiers to the shipped model of kinds, and report on held-out recordings.

    python training/kinds_linear.py CORPUS AMBIENCE SOUNDTRACKS SONGS

CORPUS is from kinds_corpus.py. AMBIENCE holds clips of ESC-10, under their own names. The corpus's
test side, half of the ambience and all SONGS are held out.
"""

import sys
import zlib
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from sklearn.linear_model import LogisticRegression

from timbrel.common.errors import UnreadableError
from timbrel.pipeline.excerpts import Coverage, ExcerptPlan
from timbrel.pipeline.extraction import AudioSegment, run_extractors
from timbrel.pipeline.kind_classifier import (
    KindModel,
    LinearClassifier,
    WindowFeatureExtractor,
    count_kind_windows,
)
from timbrel.pipeline.view_extractors import FeatureExtractor
from timbrel.protocol import KINDS
from timbrel.workers.track_analysis import build_excerpt_passages
from timbrel.workers.worker_context import WorkerContext
from timbrel_plugins.musicnn import MillionSong
from timbrel_plugins.musicnn.release import HIDDEN_SIZE

CLASS_WEIGHTS = {0: 1, 1: 1, 2: 3}
AMBIENCE_REPEATS = 6
"""Field recordings are oversampled: they are scarce, and closer to users' files than game noise."""


class Recording(NamedTuple):
    group: str
    kind: str
    is_held_out: bool
    windows: np.ndarray
    embedding: np.ndarray


def extract_features(context, path):
    """Return a file's (n, d) windows of the voicing feature, and its mean embedding."""
    with context.open_file(bytes(path)) as audio_file:
        plan = ExcerptPlan.for_pass(
            audio_file.get_claimed_duration(), Coverage.EXCERPTS, Coverage.EXCERPTS, False
        )
        extractors = [
            WindowFeatureExtractor(
                context.voicing_feature, plan, context.guard, count_kind_windows(plan)
            ),
            FeatureExtractor(MillionSong(windows=3), plan, context.guard),
        ]
        segments = (
            build_excerpt_passages(audio_file, 0, plan, extractors)
            if plan.excerpt_count
            else [AudioSegment(audio_file.read())]
        )
        windows, patches = run_extractors(extractors, segments)
    return windows.value, patches.value.mean(axis=0)[None, :HIDDEN_SIZE]


def iter_recordings(context, corpus, ambience, soundtracks, songs):
    """Yield a `Recording` for each readable file in the four directories."""
    groups = [(kind, kind, corpus.glob(f"*/{kind}/*/*.*")) for kind in KINDS]
    groups += [("ambience", "noise", ambience.rglob("*.ogg"))]
    groups += [("soundtracks", "music", soundtracks.rglob("*.*"))]
    groups += [("songs", "music", songs.rglob("*.ogg"))]
    for group, kind, paths in groups:
        for path in sorted(paths):
            with suppress(UnreadableError):
                yield Recording(
                    group, kind, is_held_out(group, path), *extract_features(context, path)
                )


def is_held_out(group, path):
    if group in KINDS:
        return path.parts[-4] == "test"
    if group == "ambience":
        return bool(zlib.crc32(path.name.split("-")[1].encode()) % 2)
    return group == "songs"


def fit_linear_classifier(recordings, field, strength):
    rows = np.concatenate([getattr(recording, field) for recording in recordings])
    classes = [
        KINDS.index(recording.kind) for recording in recordings for _ in getattr(recording, field)
    ]
    center, scale = rows.mean(axis=0), 1 / (rows.std(axis=0) + 0.05 * (field == "embedding"))
    fitted = LogisticRegression(alpha=1 / strength, max_iter=2000, class_weight=CLASS_WEIGHTS)
    fitted.fit(((rows - center) * scale).clip(-5, 5), classes)
    arrays = (center, scale, fitted.coef_.T, fitted.intercept_)
    return LinearClassifier(*(np.round(np.float64(array), 4).tolist() for array in arrays))


def add_linear_classifiers(model, recordings):
    ambience = [recording for recording in recordings if recording.group == "ambience"]
    recordings = recordings + ambience * (AMBIENCE_REPEATS - 1)
    network = (MillionSong.name, fit_linear_classifier(recordings, "embedding", 0.05))
    return msgspec.structs.replace(
        model, all_features=fit_linear_classifier(recordings, "windows", 0.1), network=network
    )


def main(*directories):
    context = WorkerContext()
    model = KindModel.load(None, context.registry)
    recordings = list(iter_recordings(context, *directories))
    # The shortest files of a soundtrack are sound effects.
    recordings = [
        recording
        for recording in recordings
        if recording.group != "soundtracks" or len(recording.windows) >= 4
    ]
    model = add_linear_classifiers(
        model, [recording for recording in recordings if not recording.is_held_out]
    )
    for group in dict.fromkeys(
        recording.group for recording in recordings if recording.is_held_out
    ):
        held_out = [
            recording
            for recording in recordings
            if recording.group == group and recording.is_held_out
        ]
        totals = [
            model.sum_probabilities(context.voicing_feature, recording.windows)
            for recording in held_out
        ]
        without_network = list(map(model.classify_track, totals))
        with_network = [
            model.classify_track(total, recording.embedding[0])
            for total, recording in zip(totals, held_out, strict=True)
        ]
        print(
            group,
            *(
                [predictions.count(kind) for kind in KINDS]
                for predictions in (without_network, with_network)
            ),
        )
    file = resources.files("timbrel.pipeline") / "starters/kinds.json"
    file.write_bytes(msgspec.json.encode(model) + b"\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
