"""What planning and answering one request may use."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from timbrel.index.vector_index import VectorIndex
from timbrel.storage.database import Connection
from timbrel.storage.database.connections import Database
from timbrel.tagging.phrase_mapper import PhraseMapper
from timbrel.tagging.snapshot import Snapshot
from timbrel.workers.seed_cache import SeedCache

_MAX_WARNINGS = 20

type Reply = dict[str, Any]


class SearchServices(Protocol):
    """The parts of the daemon that search depends on. Any thread may use them."""

    database: Database
    seed_cache: SeedCache
    phrase_mapper: PhraseMapper
    roots: list[bytes]
    fact_types: dict[str, type[float] | type[str]]
    """The type of each track field that a plugin measures."""

    def get_status(self) -> Reply:
        """Return the result of the `status` operation."""

    def get_snapshot(self) -> Snapshot:
        """Return the current snapshot, or raise `not_ready`."""

    def update_snapshot_cache(
        self, base: Snapshot, update: Callable[[Snapshot], Snapshot]
    ) -> Future[None]:
        """Apply `update` to the current snapshot, unless the models of `base` were replaced."""


@dataclass
class SearchContext:
    """One request's view of the daemon. Its snapshot stays the same throughout."""

    daemon: SearchServices
    is_local: bool
    """Whether the client is the daemon's own user, who can read any file that the daemon can."""
    warnings: list[Reply] = field(default_factory=list)

    @property
    def db(self) -> Connection:
        return self.daemon.database.get_reader()

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.daemon.get_snapshot()

    @property
    def index(self) -> VectorIndex:
        return self.snapshot.index

    def add_warning(self, code: str, message: str) -> None:
        """Add a warning to the reply, unless it has the same one or too many."""
        warning = {"code": code, "message": message.encode(errors="replace").decode()}
        if warning not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)
