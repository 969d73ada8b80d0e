"""Fit the weights of tempo and key to model-labelled music, and report on other clips.

    python training/tempo_key.py PACKAGES CLIPS LABELS.jsonl

PACKAGES is as for kinds_corpus.py: the weights are fitted to two excerpts of each of its pieces of
music. CLIPS are only tested on. Essentia's answers are added to LABELS.jsonl where it lacks them,
and only excerpts on which two of its methods agree are used.
"""

import json
import sys
from importlib import resources
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from kinds_corpus import SOURCES, list_source_files
from timbrel.common.errors import UnreadableError
from timbrel.common.musical_keys import key_fields, parse_key
from timbrel.pipeline.excerpts import ExcerptPlan
from timbrel.pipeline.mono import convert_to_mono
from timbrel.workers.worker_context import WorkerContext
from timbrel_plugins.tempo_key import TempoAndKey, key, tempo

KEYS = [key_fields(tonic, minor) for tonic in range(12) for minor in (False, True)]
TEMPO_FACTORS = np.array([1, 2, 3, 1 / 2, 1 / 3])
CLIP_SECONDS = 30
ESSENTIA_RATE = 44_100


def label_with_essentia(samples):
    import essentia.standard as es

    return {
        "bpm": es.RhythmExtractor2013()(samples)[0],
        "second bpm": es.PercivalBpmEstimator()(samples),
        "key": " ".join(es.KeyExtractor()(samples)[:2]),
        "second key": " ".join(es.KeyExtractor(profileType="temperley")(samples)[:2]),
    }


def cut_windows(samples):
    fact = TempoAndKey()
    planned = ExcerptPlan(len(samples) / fact.sample_rate).get_final_windows(
        fact.windows, fact.seconds
    )
    window_samples = [
        samples[round(start * fact.sample_rate) :][: 8 * fact.sample_rate] for start, _ in planned
    ]
    return [window / (window.std() + 1e-9) for window in window_samples]


def iter_labeled_clips(context, paths, labels_path):
    """Yield the labels and windows of up to two excerpts of each of `paths`."""
    lines = map(json.loads, labels_path.read_text().splitlines()) if labels_path.exists() else []
    cached_labels = {(path, start): labels for path, start, labels in lines}

    def decode_clip(path, start, rate):
        with context.open_file(bytes(path)) as audio_file:
            return np.concatenate(
                list(convert_to_mono(audio_file.read(start, start + CLIP_SECONDS), rate))
            )

    for path in paths:
        try:
            with context.open_file(bytes(path)) as audio_file:
                duration = audio_file.get_claimed_duration()
        except UnreadableError:
            continue
        for start in (round(0.2 * duration), round(0.6 * duration)) if duration > 75 else (0,):
            if (labels := cached_labels.get((str(path), start))) is None:
                labels = label_with_essentia(decode_clip(path, start, ESSENTIA_RATE))
                with labels_path.open("a") as output:
                    print(json.dumps([str(path), start, labels]), file=output)
            yield labels | {"waves": cut_windows(decode_clip(path, start, TempoAndKey.sample_rate))}


def select_agreed_clips(clips):
    """Return the clips with a tempo, and those with a key, on which Essentia's methods agree."""
    clips = list(clips)
    tempo_clips = [
        clip
        for clip in clips
        if clip["bpm"] and is_tempo_match(clip["second bpm"], clip["bpm"], TEMPO_FACTORS)
    ]
    return tempo_clips, [clip for clip in clips if clip["key"] == clip["second key"]]


def get_key_index(clip):
    return KEYS.index(parse_key(clip["key"]))


def is_tempo_match(estimate, reference, factors):
    return estimate is not None and (np.abs(estimate / (reference * factors) - 1) < 0.04).any()


def fit_softmax(features, targets, penalty):
    """Return the weights of a softmax over candidates, for (n, candidates, d) features."""

    def compute_loss(weights):
        log_probabilities = log_softmax(features @ weights, axis=1)
        gradient = np.einsum("nc,ncd->d", np.exp(log_probabilities) - targets, features)
        return penalty * weights @ weights - (
            targets * log_probabilities
        ).sum(), gradient + 2 * penalty * weights

    return minimize(compute_loss, np.zeros(features.shape[2]), jac=True, method="L-BFGS-B").x


def fit_tempo(clips):
    examples = [(tempo.compute_autocorrelations(clip["waves"]), clip["bpm"]) for clip in clips]
    examples = [pair for pair in examples if pair[0] is not None]
    rows = np.array([tempo.compute_tempo_features(curves) for curves, _ in examples])
    rows[..., -3:] *= 10  # weakens the penalty on the prior's features
    errors = np.log(tempo.CANDIDATE_BPMS / [[bpm] for _, bpm in examples])
    weights = fit_softmax(rows, np.exp(log_softmax(-((errors / 0.012) ** 2), axis=1)), penalty=10)
    weights[-3:] *= 10
    return weights


def fit_key(clips):
    rows = [
        np.kron(key.compute_key_features(key.compute_note_strengths(clip["waves"])), np.eye(2))
        for clip in clips
    ]
    targets = np.eye(24)[list(map(get_key_index, clips))]
    return fit_softmax(np.array(rows), targets, penalty=0.05).reshape(-1, 2)


def main(packages, clips, labels_path):
    context = WorkerContext([])
    sources = [
        (subset, name) for subset in ("train/music", "test/music") for name in SOURCES[subset]
    ]
    music = [path for source in sources for path in list_source_files(packages, *source)]
    tempo_clips, key_clips = select_agreed_clips(iter_labeled_clips(context, music, labels_path))
    print(f"Fitting to {len(tempo_clips)} tempos and {len(key_clips)} keys of {len(music)} files")
    weights = {"tempo": fit_tempo(tempo_clips), "key": fit_key(key_clips)}
    text = json.dumps({name: array.round(3).tolist() for name, array in weights.items()})
    (resources.files("timbrel_plugins.tempo_key") / "weights.json").write_text(text + "\n")

    tempo_clips, key_clips = select_agreed_clips(
        iter_labeled_clips(context, sorted(clips.rglob("*.ogg")), labels_path)
    )
    estimates = [
        (tempo.estimate_tempo(clip["waves"], weights["tempo"]), clip) for clip in tempo_clips
    ]
    exact_matches = [
        is_tempo_match(bpm, clip["bpm"], TEMPO_FACTORS[:1])
        for bpm, clip in estimates
        if is_tempo_match(clip["second bpm"], clip["bpm"], TEMPO_FACTORS[:1])
    ]
    octave_matches = [is_tempo_match(bpm, clip["bpm"], TEMPO_FACTORS) for bpm, clip in estimates]
    print(f"Tempo within 4%: {np.mean(exact_matches):.3f} of {len(exact_matches)}")
    print(f"Allowing 2, 3, 1/2 and 1/3: {np.mean(octave_matches):.3f} of {len(octave_matches)}")
    key_matches = [
        key.estimate_key(clip["waves"], weights["key"]) == divmod(get_key_index(clip), 2)
        for clip in key_clips
    ]
    print(f"Key and mode: {np.mean(key_matches):.3f} of {len(key_matches)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
