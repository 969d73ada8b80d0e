"""Maps a phrase that the lexicon lacks to its entries or to a library tag, with a text encoder."""

import threading
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs
import xxhash

from timbrel.common.arrays import Floats
from timbrel.common.memory import release_freed_memory
from timbrel.common.output_files import replace_atomically
from timbrel.formats.text_normalization import get_match_key, split_words
from timbrel.tagging.lexicon import DATA_DIRECTORY, Entry, Lexicon
from timbrel.tagging.text_encoder import TextEncoder

_CACHE_VERSION = 1
_CONTEXT = "{} music"
_MIN_SIMILARITY = 0.45
_MIN_DISTRACTOR_MARGIN = 0.08
"""By how much the nearest target must be more similar than the nearest distractor."""
_MIN_LETTERS_PER_TOKEN = 2.7
"""The encoder places a word of shorter tokens by its spelling, and not by its meaning."""
_MIN_TAG_SIMILARITY = 0.6
_NEAR_MATCH_SIMILARITY = 0.8
_NEIGHBOR_COUNT = 24
_RIDGE_PENALTY = 0.5
_MAX_CACHED_PHRASES = 4096


class PhraseMapping(NamedTuple):
    """What the encoder takes a phrase to mean: either `entries` or `tag`."""

    entries: list[tuple[Entry, float]]
    """Entries with signed factors, the largest first."""
    tag: str | None
    """The library tag that is nearer than any entry, if there is one."""
    similarity: float
    """The cosine to the nearest target, after subtracting the lexicon's mean embedding."""


class _Embeddings(NamedTuple):
    mean: Floats
    keys: list[str]
    """The keys of the lexicon's phrases that are meaningful to the encoder."""
    phrases: Floats
    """(keys, dimensions): centered unit vectors."""
    distractors: Floats


class PhraseMapper:
    """Maps phrases to the entries of `lexicon`. It is thread-safe, and loads on first use.

    The lexicon's embeddings are cached in `cache_directory`, by default the user's cache.
    """

    def __init__(
        self, lexicon: Lexicon, encoder: TextEncoder, cache_directory: Path | None = None
    ) -> None:
        self._lexicon, self._encoder = lexicon, encoder
        self._cache_directory = cache_directory
        self._lock = threading.Lock()
        self._embeddings: _Embeddings | None = None
        self._embed_phrase = lru_cache(_MAX_CACHED_PHRASES)(self._compute_embedding)

    def prepare_embeddings(self, library_tags: Sequence[str] = ()) -> None:
        """Embed the lexicon, unless it is cached, and `library_tags`, ahead of the first query."""
        self._load_embeddings()
        self._embed_tags(library_tags)

    def map_phrase(self, phrase: str, library_tags: Sequence[str] = ()) -> PhraseMapping | None:
        """Return the meaning of `phrase`, or None if it has none or the encoder is not installed.

        Each of `library_tags` is embedded once, so the caller should pass at most a few hundred.
        """
        if self._embeddings is None and not self._encoder.is_available:
            return None
        if not self._has_known_word(phrase):
            return None
        embeddings, query = self._load_embeddings(), self._embed_phrase(phrase)
        similarities = embeddings.phrases @ query
        similarity = float(similarities.max())
        min_similarity = float((embeddings.distractors @ query).max()) + _MIN_DISTRACTOR_MARGIN
        if tags := self._embed_tags(library_tags):
            tag_similarity, tag = max((float(vector @ query), tag) for tag, vector in tags.items())
            if tag_similarity > max(similarity, min_similarity, _MIN_TAG_SIMILARITY):
                return PhraseMapping([], tag, tag_similarity)
        if similarity < max(min_similarity, _MIN_SIMILARITY):
            return None
        return PhraseMapping(self._fit_entries(embeddings, similarities), None, similarity)

    def _has_known_word(self, phrase: str) -> bool:
        """Return whether `phrase` has a word that the tokenizer does not split into fragments."""
        return any(
            not word.isascii()
            or self._encoder.count_tokens(word) <= max(1, len(word) / _MIN_LETTERS_PER_TOKEN)
            for word in split_words(phrase)
        )

    def _fit_entries(
        self, embeddings: _Embeddings, similarities: Floats
    ) -> list[tuple[Entry, float]]:
        """Return the entries of the nearest phrases, weighted by a ridge regression on those."""
        neighbors = np.argpartition(-similarities, _NEIGHBOR_COUNT)[:_NEIGHBOR_COUNT]
        vectors = embeddings.phrases[neighbors]
        gram = vectors @ vectors.T + _RIDGE_PENALTY * np.eye(_NEIGHBOR_COUNT)
        coefficients = np.linalg.solve(gram, similarities[neighbors])
        if similarities.max() >= _NEAR_MATCH_SIMILARITY:
            # The nearest entry then dominates the sum, which inherits its absolute evidence.
            coefficients[similarities[neighbors].argmax()] += np.abs(coefficients).sum()
        factors: defaultdict[Entry, float] = defaultdict(float)
        for index, coefficient in zip(neighbors, coefficients.tolist(), strict=True):
            if entry := self._lexicon.get_entry(embeddings.keys[index]):
                factors[entry] += coefficient
        return sorted(factors.items(), key=lambda item: -item[1])

    def _embed_tags(self, library_tags: Sequence[str]) -> dict[str, Floats]:
        """Return the embeddings of those `library_tags` that are not phrases of the lexicon."""
        tags = (tag for tag in library_tags if get_match_key(tag) not in self._lexicon.phrases)
        return {tag: self._embed_phrase(tag) for tag in tags}

    def _compute_embedding(self, phrase: str) -> Floats:
        vectors = self._encoder.embed_phrases([_CONTEXT.format(phrase)])
        return np.asarray(_center_vectors(vectors, self._load_embeddings().mean)[0])

    def _load_embeddings(self) -> _Embeddings:
        with self._lock:
            if self._embeddings is None:
                known = {
                    key: phrase
                    for key, phrase in self._lexicon.phrases.items()
                    if self._has_known_word(phrase)
                }
                phrases = [*known.values(), *_read_distractors()]
                vectors = self._load_vectors([_CONTEXT.format(phrase) for phrase in phrases])
                count = len(known)
                mean = vectors[:count].mean(axis=0, dtype=np.float32)
                centered = _center_vectors(vectors, mean)
                self._embeddings = _Embeddings(
                    mean, list(known), centered[:count], centered[count:]
                )
                del vectors
                release_freed_memory()
            return self._embeddings

    def _load_vectors(self, texts: list[str]) -> Floats:
        """Return the float16 embeddings of `texts`, and cache them on disk if that is possible."""
        identity = "\n".join((str(_CACHE_VERSION), self._encoder.content_hash, *texts))
        directory = self._cache_directory or platformdirs.user_cache_path("timbrel")
        path = directory / f"lexicon-{xxhash.xxh3_64_hexdigest(identity.encode())}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        vectors = self._encoder.embed_phrases(texts).astype(np.float16)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replace_atomically(path) as draft, draft.open("wb") as file:
                np.save(file, vectors)
        return vectors


def _center_vectors(vectors: Floats, mean: Floats) -> Floats:
    """Return `vectors` minus `mean`, at unit length, which makes encoders' cosines comparable."""
    centered = vectors - mean
    centered /= np.sqrt(np.einsum("ij,ij->i", centered, centered))[:, None]
    return np.asarray(centered)


def _read_distractors() -> list[str]:
    groups = tomllib.loads((DATA_DIRECTORY / "distractors.toml").read_text("utf-8"))["distractors"]
    return [phrase.strip() for group in groups.values() for phrase in group.split(",")]
