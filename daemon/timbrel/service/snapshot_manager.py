"""The snapshot that queries read, and its replacement. Only the loop's thread replaces it."""

import asyncio
import logging
from collections.abc import Callable
from copy import replace

import msgspec

from timbrel.common.memory import release_freed_memory
from timbrel.index import derived_files
from timbrel.index.derived_files import DERIVED_FORMAT_VERSION, CorruptFileError, SavedIndex
from timbrel.service.event_feed import EventFeed
from timbrel.storage.catalog import track_states
from timbrel.storage.database.connections import Database
from timbrel.storage.database.settings import get_setting, set_setting
from timbrel.tagging.building import BuildSettings
from timbrel.tagging.snapshot import Snapshot, load_snapshot
from timbrel.tagging.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_MAX_TRACKS_TO_EMBED_AT_START = 5000


class DerivedFiles(msgspec.Struct, frozen=True):
    """The database's record of which derived files are current."""

    generation: SavedIndex
    tags: str | None = None
    words: dict[str, str] = {}
    """The configured words that the tags were fitted with."""


class SnapshotManager:
    """Holds the `current` snapshot, and the `files` that it was loaded from."""

    def __init__(self, database: Database, settings: BuildSettings, events: EventFeed) -> None:
        self.files: DerivedFiles | None = None
        self.current: Snapshot | None = None
        self._database, self._settings, self._events = database, settings, events

    def load_saved_snapshot(self, model_id: int) -> None:
        """Load the files of `model_id`. On failure, a large library needs `activate_files`."""
        try:
            record = get_setting(self._database.db, "derived") or "null"
            files = msgspec.json.decode(record, type=DerivedFiles | None)
            expected = (model_id, DERIVED_FORMAT_VERSION)
            if files and (files.generation.model, files.generation.format) == expected:
                if files.words != self._settings.words:
                    files = DerivedFiles(files.generation)
                self.current, self.files = self._load_files(files), files
                return
        except msgspec.DecodeError:
            logger.info("rebuilding the index, which another version of Timbrel made")
        except (CorruptFileError, OSError) as error:
            logger.warning("rebuilding the index: %s", error)
        if (
            track_states.count_by_state(self._database.db)["indexed"]
            <= _MAX_TRACKS_TO_EMBED_AT_START
        ):
            self.files = DerivedFiles(SavedIndex(model_id))
            self.current = self._load_files(self.files)

    async def activate_files(
        self, files: DerivedFiles, in_transaction: Callable[[], None] = lambda: None
    ) -> None:
        """Load `files` in the background, and switch to them together with `in_transaction`."""
        is_same_index = self.files is not None and self.files.generation == files.generation
        loaded = await asyncio.to_thread(
            self._load_files, files, self.current if is_same_index else None
        )
        listeners = self._database.on_commit
        listeners.remove(self.apply_revisions)  # the old model may no longer fit the database
        try:
            with self._database.write() as db:
                set_setting(db, "derived", msgspec.json.encode(files))
                in_transaction()
        finally:
            listeners.append(self.apply_revisions)
        self.files, current = files, self.current
        if current is None or not is_same_index:
            self.current = loaded.apply_revisions(db)
            self._events.publish_event("model", model=loaded.index.model.hash)
        elif not files.tags or loaded.tags.version.edits >= current.tags.version.edits:
            self.current = loaded.with_index(current.index)
        self.remove_unused_files()
        release_freed_memory()

    def apply_revisions(self) -> None:
        """Catch up with the database, and publish which tracks were indexed or removed."""
        if (old := self.current) is not None:
            self.current = old.apply_revisions(self._database.db)
            changes = self.current.index.find_changes_since(old.index)
            for event_type, track_ids in zip(("indexed", "removed"), changes, strict=True):
                for track_id in track_ids:
                    self._events.publish_event(event_type, track=track_id)

    def update_cache(self, base: Snapshot, update: Callable[[Snapshot], Snapshot]) -> None:
        """Apply `update`, unless the search space or the tag models of `base` were replaced."""
        current = self.current
        if current and current.tags is base.tags and current.index.space is base.index.space:
            self.current = update(current)

    def remove_unused_files(self) -> None:
        """Delete the derived files that are not in use, such as those of a build that failed."""
        if self.files is not None:
            generation = self.files.generation
            used = [generation.arrays, generation.forest and generation.forest[0], self.files.tags]
            derived_files.remove_unused_files(self._settings.directory, used)

    def _load_files(self, files: DerivedFiles, old: Snapshot | None = None) -> Snapshot:
        """Return the snapshot of `files`, with the index and the layout of `old` if given."""
        settings, db = self._settings, self._database.get_reader()
        index = (
            old.index
            if old
            else derived_files.load_index(
                db, settings.directory, files.generation, settings.with_forest
            )
        )
        vocabulary = Vocabulary(index.model, settings.words)
        snapshot = load_snapshot(settings.directory, files.tags, index, vocabulary)
        return replace(snapshot.with_index(index), layout=old.layout if old else None)
