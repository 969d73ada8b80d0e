"""Search quality by word with zero or few labels, and prediction precision, through the socket.

python benchmarks/words.py CLIPS [SCRATCH]

CLIPS is as for quality.py. Its state is kept in SCRATCH, which quality.py can share.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from harness import print_row, run_daemon, wait_for_status
from quality import ALL_KINDS_FILTER, get_scores, load_labeled_clips

LABEL_BY_WORD = {
    **{word: word for word in ("jazz", "country", "blues", "electronic", "folk", "easy listening")},
    **{word: word for word in ("sad", "happy", "sexy", "classical", "new age")},
    "hip-hop": "rap",
    "rnb": "r&b",
    "rock": "pop/rock",
    "mellow": "calm/peaceful",
    "metal": "aggressive",
    "party": "celebratory",
}
"""Each query word, and the ground truth label that it is scored against."""
DRAW_COUNT = 3


def compute_auc(client, word, paths, is_positive, is_test):
    """Return the AUC of a search for `word`, on the `paths` in the mask `is_test`."""
    scores = get_scores(client.search(word, 10_000, filter=ALL_KINDS_FILTER), paths)
    return roc_auc_score(is_positive[is_test], scores[is_test])


def measure_few_labels(client, paths, truth, positives_by_tag):
    """Print the AUC for each number of labels. They come from three folds; two are held out."""
    print_row("labels for each word", "AUC on held-out artists", "words below their AUC with none")
    splits = [(truth.folds + draw) % 5 < 2 for draw in range(DRAW_COUNT)]
    aucs_by_label_count = {}
    for label_count in (0, 1, 3, 10, 30):
        aucs = []
        for draw, is_test in enumerate(splits):
            rng = np.random.default_rng(draw)
            labels = [
                {"track": paths[index], "tag": word}
                for word, is_positive in positives_by_tag.items()
                for index in rng.permutation(np.flatnonzero(is_positive & ~is_test))[:label_count]
            ]
            client.label(labels)
            wait_for_status(client)
            aucs.append(
                [
                    compute_auc(client, word, paths, is_positive, is_test)
                    for word, is_positive in positives_by_tag.items()
                ]
            )
            client.label(label | {"value": None} for label in labels)
        aucs_by_label_count[label_count] = np.mean(aucs, axis=0)
        print_row(
            label_count,
            float(aucs_by_label_count[label_count].mean()),
            int((aucs_by_label_count[label_count] < aucs_by_label_count[0] - 0.005).sum()),
        )
    wait_for_status(client)


def compute_precision(client, tracks, positives_by_tag):
    """Return the precision and the number of the predictions of 0.5 or more for `tracks`."""
    is_correct = [
        positives_by_tag[prediction["tag"]][index]
        for index, track in tracks.items()
        for prediction in client.annotate(track)
        if prediction["tag"] in positives_by_tag and prediction["probability"] >= 0.5
    ]
    return f"{np.mean(is_correct):.0%}", len(is_correct)


def main(directory, scratch=None):
    paths, truth, tag_sets = load_labeled_clips(directory)
    positives_by_tag = {
        word: np.array([label in tags for tags in tag_sets])
        for word, label in LABEL_BY_WORD.items()
    }
    with run_daemon(directory, scratch=scratch) as (_, client):
        wait_for_status(client)
        aucs = {
            word: compute_auc(client, word, paths, is_positive, ...)
            for word, is_positive in positives_by_tag.items()
        }
        print_row("with no labels", float(np.mean(list(aucs.values()))))
        print(", ".join(f"{word} {auc:.2f}" for word, auc in aucs.items()))
        print_row(
            "pretrained, true", *compute_precision(client, dict(enumerate(paths)), positives_by_tag)
        )
        measure_few_labels(client, paths, truth, positives_by_tag)

        is_training = truth.folds > 0
        learned_positives = {
            f"tag{index}": is_positive for index, is_positive in enumerate(truth.tags)
        }
        pairs = np.argwhere(truth.tags & is_training).tolist()
        labels = [{"track": paths[index], "tag": f"tag{tag}"} for tag, index in pairs]
        client.label(labels)
        wait_for_status(client)
        held_out = {index: paths[index] for index in np.flatnonzero(~is_training)}
        print_row("learned, true", *compute_precision(client, held_out, learned_positives))
        client.label(label | {"value": None} for label in labels)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
