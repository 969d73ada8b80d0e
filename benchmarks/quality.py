"""Neighbors and tags beside bliss, Musly and musicnn, and playlists and paths, through the socket.

python benchmarks/quality.py CLIPS SOUNDTRACKS [SCRATCH]

CLIPS has a labels.csv with path, artist, fold, genres and moods. SOUNDTRACKS has full-length
tracks, in a directory for each soundtrack. Musly needs the ffmpeg command. The
clips' state is kept in SCRATCH.
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from harness import find_music_files, hide_weights, print_row, run_daemon, wait_for_status
from timbrel.common.musical_keys import get_compatible_keys
from timbrel.evaluation import scoring
from timbrel.evaluation.ground_truth import build_ground_truth, match_rows
from timbrel.formats.label_files import parse_label_file
from timbrel.formats.track_description import TrackDescription
from timbrel.protocol import KINDS
from timbrel.storage.analysis import analysis_results, stored_models
from timbrel.storage.database.connections import DATABASE_FILE_NAME
from timbrel.storage.database.sql import fetch_scalar, open_read_only
from timbrel_plugins.musicnn.release import HIDDEN_SIZE

METRIC_NAMES = ("genre_p10", "artist_map", "orphans", "tag_auc", "tag_map")
# The peers rank every track, so Timbrel must not exclude speech and noise.
ALL_KINDS_FILTER = {"kinds": list(KINDS)}


def extract_bliss_features(path):
    import bliss_audio

    return bliss_audio.Song(str(path)).analysis


def extract_musly_features(path):
    import pymusly

    jukebox = pymusly.MuslyJukebox()
    return jukebox.serialize_track(jukebox.track_from_audiofile(str(path), 30, -48))


def run_peers(paths):
    """Return bliss's features of the n `paths`, and each peer's (n, n) similarity matrix."""
    import pymusly

    with ProcessPoolExecutor() as pool:
        features = np.array(list(pool.map(extract_bliss_features, paths, chunksize=8)))
        models = list(pool.map(extract_musly_features, paths, chunksize=8))
    jukebox = pymusly.MuslyJukebox()
    tracks = list(enumerate(map(jukebox.deserialize_track, models)))
    jukebox.set_style([track for _, track in tracks])
    jukebox.add_tracks(tracks)
    distances = np.array([jukebox.compute_similarity(seed, tracks) for seed in tracks])
    return features, {
        "bliss": -cdist(features, features),
        "Musly": -np.nan_to_num(distances, nan=9),
    }


def read_musicnn_embeddings(scratch, paths):
    """Return the mean embedding of the MSD model, as the daemon stored it."""
    with closing(open_read_only(Path(scratch, "state", DATABASE_FILE_NAME))) as db:
        model = stored_models.load_model(db, stored_models.get_serving_model_id(db))
        ids = [
            fetch_scalar(db, "SELECT id FROM tracks WHERE path = ?", bytes(path)) for path in paths
        ]
        views = np.split(
            analysis_results.load_track_vectors(db, model, ids)[1], model.space.bounds[1:-1], axis=1
        )
    names = [view.feature["name"] for view in model.manifest.recipe.views]
    return views[names.index("musicnn-msd")][:, :HIDDEN_SIZE]


def get_scores(tracks, paths):
    """Return the score of each of `paths` among the ranked `tracks`, or 0 if it is absent."""
    score_by_path = {track["path"]: track["score"] for track in tracks}
    return np.array([score_by_path.get(str(path), 0) for path in paths])


def query_similarities(client, paths):
    return np.array(
        [
            get_scores(client.similar([path], 10_000, filter=ALL_KINDS_FILTER), paths)
            for path in paths
        ]
    )


def query_tag_scores(client, paths, truth, is_training):
    """Label the tracks in the mask `is_training`, and return (tags, held-out tracks) scores."""

    def set_labels(value):
        pairs = np.argwhere(truth.tags & is_training).tolist()
        client.label(
            {"track": paths[index], "tag": f"tag{tag}", "value": value} for tag, index in pairs
        )
        wait_for_status(client)

    set_labels(True)
    held_out = [path for path, is_labeled in zip(paths, is_training, strict=True) if not is_labeled]
    rankings = (
        client.search(f"tag{tag}", 10_000, filter=ALL_KINDS_FILTER)
        for tag in range(len(truth.tags))
    )
    scores = np.array([get_scores(ranking, held_out) for ranking in rankings])
    set_labels(None)
    return scores


def predict_peer_tags(features, truth, is_training):
    classifiers = (
        LogisticRegression(alpha=1 / 0.03).fit(features[is_training], tag[is_training])
        for tag in truth.tags
    )
    return np.array(
        [classifier.decision_function(features[~is_training]) for classifier in classifiers]
    )


def measure_playlists(client, paths, truth):
    rng = np.random.default_rng(0)
    index_by_path = {str(path): index for index, path in enumerate(paths)}
    genres = truth.tags[truth.is_genre].T.astype(float)
    seeds = [index for index in rng.permutation(len(paths)) if genres[index].any()][:100]
    for name, run_query in (("similar", client.similar), ("playlist", client.playlist)):
        pages = [
            [index_by_path[track["path"]] for track in run_query([paths[index]], 20)]
            for index in seeds
        ]
        precisions = [
            (genres[page] @ genres[index]).mean() / genres[index].sum()
            for index, page in zip(seeds, pages, strict=True)
        ]
        print_row(name, "genre precision", float(np.mean(precisions)))
    min_seed_shares = []
    for seed_indexes in rng.permutation(len(paths))[:150].reshape(-1, 3):
        playlist_paths = [
            Path(track["path"])
            for track in client.playlist([paths[index] for index in seed_indexes], 15)
        ]
        seed_scores = [
            get_scores(client.similar([paths[index]], 10_000), playlist_paths)
            for index in seed_indexes
        ]
        min_seed_shares.append(
            np.bincount(np.argmax(seed_scores, axis=0), minlength=3).min() / len(playlist_paths)
        )
    print_row(
        "three seeds",
        "playlists in which each has a fifth",
        f"{np.mean(np.array(min_seed_shares) >= 0.2):.0%}",
    )
    is_valid_step = [
        abs(current["bpm"] / previous["bpm"] - 1) <= 0.04
        and current["camelot"] in get_compatible_keys(previous["camelot"])
        for index in seeds[:50]
        for previous, current in pairwise(client.playlist([paths[index]], 20, dj=True))
    ]
    print_row("DJ", "steps that keep both rules", f"{np.mean(is_valid_step):.1%}")
    is_neighbor, is_closer, largest_step_shares = [], [], []
    for start, end in rng.permutation(len(paths))[:200].reshape(-1, 2):
        path_tracks = [Path(track["path"]) for track in client.path(paths[start], paths[end], 12)]
        is_neighbor += [
            str(current) in [track["path"] for track in client.similar([previous], 30)]
            for previous, current in pairwise(path_tracks)
        ]
        scores = get_scores(
            client.similar([path_tracks[-1]], 10_000, filter=ALL_KINDS_FILTER), path_tracks[:-1]
        )
        gains = np.diff(np.log(scores / (1 - scores)))
        is_closer += (gains > 0).tolist()
        largest_step_shares.append(gains.max() / np.abs(gains).sum())
    print_row("path", "steps within the 30 nearest", f"{np.mean(is_neighbor):.1%}")
    print_row("path", "steps that come closer to the end", f"{np.mean(is_closer):.1%}")
    print_row("path", "the largest step's share of the way", f"{np.mean(largest_step_shares):.1%}")


def load_labeled_clips(directory):
    """Return the paths of the clips in `directory`, their ground truth, and their tag sets."""
    files = [os.fsencode(path) for path in sorted(directory.rglob("*.ogg"))]
    rows, _ = match_rows(
        parse_label_file((directory / "labels.csv").read_bytes()), [bytes(directory)], files
    )
    truth = build_ground_truth(dict.fromkeys(rows, TrackDescription()), rows, 20)
    tag_sets = [
        {tag for label_row in clip_rows for tag, _ in label_row.labels}
        for clip_rows in rows.values()
    ]
    return [Path(os.fsdecode(path)) for path in rows], truth, tag_sets


def evaluate_timbrel(directory, scratch, paths, truth):
    """Return the daemon's similarity matrix and tag metrics, and print its playlist metrics."""
    Path(scratch).mkdir(parents=True, exist_ok=True)
    with run_daemon(directory, scratch=scratch) as (_, client):
        wait_for_status(client)
        measure_playlists(client, paths, truth)
        similarities = query_similarities(client, paths)
        return similarities, scoring.score_tag_ranking(
            partial(query_tag_scores, client, paths, truth), truth
        )


def evaluate_clips(directory, scratch):
    paths, truth, _ = load_labeled_clips(directory)
    similarities, tag_metrics = {}, {}
    similarities["Timbrel"], tag_metrics["Timbrel"] = evaluate_timbrel(
        directory, scratch, paths, truth
    )
    with hide_weights():
        results_without_weights = evaluate_timbrel(directory, Path(scratch, "plain"), paths, truth)
    similarities["Timbrel, without the weights"], tag_metrics["Timbrel, without the weights"] = (
        results_without_weights
    )
    embeddings = read_musicnn_embeddings(scratch, paths)
    similarities["musicnn"] = -cdist(embeddings, embeddings, "cosine")
    features, peer_similarities = run_peers(paths)
    similarities |= peer_similarities
    for name, vectors in (("musicnn", embeddings), ("bliss", features)):
        tag_metrics[name] = scoring.score_tag_ranking(
            partial(predict_peer_tags, scale(vectors), truth), truth
        )
    print_row(f"{len(paths)} clips, {len(truth.tags)} tags", *METRIC_NAMES)
    for name, matrix in similarities.items():
        metrics = scoring.score_neighbors(matrix, truth) | tag_metrics.get(name, {})
        print_row(
            name,
            *(
                scoring.average_samples(metrics[metric]) if metric in metrics else ""
                for metric in METRIC_NAMES
            ),
        )


def evaluate_soundtracks(directory):
    paths = find_music_files(directory, min_seconds=30)
    albums = np.array([path.relative_to(directory).parts[0] for path in paths])
    similarities = run_peers(paths)[1]
    for name, config in (("Timbrel", ""), ("Timbrel, whole tracks", "whole_tracks = true")):
        # Without the metric, which would learn from the artists in the files' tags.
        with run_daemon(directory, config=f'{config}\nmetric.source = "none"') as (_, client):
            wait_for_status(client)
            similarities[name] = query_similarities(client, paths)
    print_row(f"{len(paths)} tracks", "P@10, same soundtrack")
    for name, matrix in similarities.items():
        np.fill_diagonal(matrix, -np.inf)
        print_row(
            name, float((albums[np.argsort(-matrix, axis=1)[:, :10]] == albums[:, None]).mean())
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        evaluate_clips(Path(sys.argv[1]).resolve(), (*sys.argv[3:], temporary_directory)[0])
    evaluate_soundtracks(Path(sys.argv[2]).resolve())
