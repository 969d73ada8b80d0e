"""Saving and loading the index and other derived files.

Each file has a unique name and a checksum, and is in use once the database refers to it.
"""

import hashlib
import os
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from timbrel.common.errors import TimbrelError
from timbrel.index.forest import Forest, build_forest
from timbrel.index.vector_index import IndexTable, VectorIndex
from timbrel.learning.search_space import DIMENSIONS, SearchSpace
from timbrel.storage.analysis import stored_models
from timbrel.storage.catalog.track_facts import load_fact_scores
from timbrel.storage.database import Connection

DERIVED_DIRECTORY_NAME = "derived"
DERIVED_FORMAT_VERSION = 2
MIN_FOREST_ROWS = 20_000
"""With fewer rows, an exact scan is as fast as the forest."""


class CorruptFileError(TimbrelError):
    """A derived file is missing or damaged, and must be rebuilt."""


class SpaceFit(msgspec.Struct, frozen=True):
    """The data and metric that an index's search space was fitted with."""

    tracks: int = 0
    """The number of tracks that the space was fitted to; 0 for the model's starter space."""
    revision: int = 0
    relevance: str | None = ""
    """The `RelevanceConfig.key` at the time of the fit, or None if tracks were still pending."""
    metric: dict[str, Any] = msgspec.field(default_factory=lambda: {"name": "unsupervised"})


class SavedIndex(msgspec.Struct, frozen=True):
    """The files of an index. Without `arrays`, it is empty and in the model's starter space."""

    model: int
    fit: SpaceFit = SpaceFit()
    revision: int = 0
    arrays: str | None = None
    forest: tuple[str, str] | None = None
    """The name and checksum of the forest's file."""
    format: int = DERIVED_FORMAT_VERSION


def save_arrays(directory: Path, stem: str, arrays: Mapping[str, Any]) -> str:
    """Write `arrays` to a new .npz file, which stores a checksum for each. Return its name."""
    with (path := _create_unique_path(directory, f"{stem}.npz")).open("wb") as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())
    return path.name


def load_arrays(directory: Path, name: str) -> dict[str, Any]:
    """Read the file `name` from `save_arrays`. It is not mapped, since truncation would crash."""
    try:
        with np.load(directory / name) as archive:
            return dict(archive)
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CorruptFileError(f"{directory / name} is missing or damaged") from error


def save_index(directory: Path, index: VectorIndex, fit: SpaceFit, with_forest: bool) -> SavedIndex:
    """Write the live rows of `index`, and a forest if `with_forest` and there are enough rows."""
    table = index.table.take(index.get_live_mask())
    arrays = {**table._asdict(), **index.space.to_arrays()}
    forest = None
    if with_forest and len(table.tracks) >= MIN_FOREST_ROWS:
        arrays["neighbours"] = build_forest(
            table.points, path := _create_unique_path(directory, "forest.ann")
        )
        forest = (path.name, _compute_checksum(path))
    return SavedIndex(
        index.model_id, fit, index.revision, save_arrays(directory, "index", arrays), forest
    )


def load_index(
    db: Connection, directory: Path, saved: SavedIndex, with_forest: bool
) -> VectorIndex:
    """Load the index `saved` from `directory`, and apply the revisions in `db` since then."""
    model = stored_models.load_model(db, saved.model)
    if saved.arrays is None:
        return VectorIndex.create(saved.model, model, model.space).apply_revisions(db)
    arrays = load_arrays(directory, saved.arrays)
    forest = None
    if with_forest and saved.forest is not None:
        forest = _load_forest(directory, *saved.forest, arrays["neighbours"])
    if arrays["descriptors"].shape[1] == len(model.manifest.words):  # saved without its facts
        facts = load_fact_scores(db, arrays["tracks"].tolist())
        arrays["descriptors"] = np.hstack([arrays["descriptors"], facts])
    table = IndexTable(*(arrays[name] for name in IndexTable._fields))
    space = SearchSpace.from_arrays(arrays)
    return VectorIndex.create(
        saved.model, model, space, table, saved.revision, forest
    ).apply_revisions(db)


def remove_unused_files(directory: Path, used_names: Collection[str | None]) -> None:
    """Delete the derived files in `directory` that are not in `used_names`."""
    for path in directory.glob("*-*"):
        if path.name not in used_names:
            path.unlink(missing_ok=True)


def _load_forest(directory: Path, name: str, checksum: str, neighbors: Any) -> Forest | None:
    """Load the forest file `name`, which must have `checksum`.

    Annoy can only map a file, so it gets an unlinked copy, which no other process can truncate.
    """
    try:
        with tempfile.NamedTemporaryFile(prefix="mapped-", dir=directory) as copy:
            shutil.copyfile(directory / name, copy.name)
            if _compute_checksum(Path(copy.name)) == checksum:
                return Forest(
                    Path(copy.name), _map_to_temporary_file(directory, neighbors), DIMENSIONS
                )
    except FileNotFoundError:
        pass
    except OSError:  # without disk space for the copy, searches fall back to an exact scan
        return None
    raise CorruptFileError(f"{directory / name} is missing or damaged")


def _map_to_temporary_file(directory: Path, array: Any) -> Any:
    """Return a copy of `array` that is mapped from an unlinked file, and so can be paged out."""
    with tempfile.TemporaryFile(dir=directory) as file:
        array.tofile(file)
        file.flush()
        return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))


def _create_unique_path(directory: Path, suffix: str) -> Path:
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory / f"{uuid.uuid4().hex[:12]}-{suffix}"


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
