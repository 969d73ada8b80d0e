"""A reference model of labels, kinds and tag edits, which shares no code with the daemon."""

import itertools
from collections import defaultdict
from typing import NamedTuple

KIND = "(kind)"
"""The pseudo-tag under which the model stores kind corrections."""


class Label(NamedTuple):
    time: int
    value: bool | str | None


class TagEdit(NamedTuple):
    time: int
    tag: str
    new_tag: str | None


NO_LABEL = Label(-1, None)


class LabelModel:
    """The history of every song. Restores, moves and restarts do not change it."""

    def __init__(self):
        self.tag_edits = []
        self.required_times = set()
        """The times of the labels that the daemon must have. `prune` may have deleted others."""
        self._history_by_song = defaultdict(list)
        self._clock = itertools.count()

    def set_label(self, song, tag, value):
        time = next(self._clock)
        self._history_by_song[song].append((time, tag, value))
        self.required_times.add(time)

    def edit_tag(self, tag, new_tag):
        self.tag_edits.append(edit := TagEdit(next(self._clock), tag, new_tag))
        return edit

    def allow_pruning(self, existing_songs):
        """Make the labels of all songs but `existing_songs` optional."""
        for song in self._history_by_song.keys() - existing_songs:
            self.required_times -= {time for time, _, _ in self._history_by_song[song]}

    def get_allowed_values(self, song):
        """Return each tag's correct values for `song`. There is one, unless `song` was pruned."""
        candidates = defaultdict(lambda: {NO_LABEL})
        for event in sorted([*self._history_by_song[song], *self.tag_edits]):
            time, tag, value = event
            if isinstance(event, TagEdit):
                sources = candidates.pop(tag, {NO_LABEL})
                if event.new_tag:
                    pairs = itertools.product(sources, candidates[event.new_tag])
                    candidates[event.new_tag] = set(itertools.starmap(merge_labels, pairs))
            elif time in self.required_times:
                candidates[tag] = {Label(time, value)}
            else:
                candidates[tag].add(Label(time, value))
        values = {tag: {label.value for label in labels} for tag, labels in candidates.items()}
        return defaultdict(lambda: {None}, values)


def merge_labels(*labels):
    """Return the latest of `labels` that is a yes or a no, as a merge of their tags does."""
    return max((label for label in labels if label.value is not None), default=NO_LABEL)
