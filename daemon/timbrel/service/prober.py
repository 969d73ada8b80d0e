"""Probing a file, and finding out whether its audio is a known recording."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from timbrel.common.errors import TimbrelError, UnreadableError
from timbrel.common.file_version import FileVersion
from timbrel.formats.probe_result import ProbeResult
from timbrel.pipeline import fingerprint
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.extractors import FINGERPRINT_KEY
from timbrel.pipeline.model_file import Model
from timbrel.scanning.file_filters import has_audio_extension
from timbrel.storage.analysis import analysis_results, backlog
from timbrel.storage.catalog import recording_matches, track_identity
from timbrel.storage.catalog.track_identity import FileMatch
from timbrel.storage.database.connections import Database
from timbrel.workers import file_probing
from timbrel.workers.track_analysis import AnalysisJob, analyze_track
from timbrel.workers.worker_context import FileChangedError
from timbrel.workers.worker_pool import JobExecutor, run_job

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prober:
    """Assigns tracks to files. All file access happens in `executor`, which has a timeout."""

    database: Database
    executor: JobExecutor
    rescan_directory: Callable[[bytes], None]
    roots: Sequence[bytes]
    allow_videos: bool
    locks: WeakValueDictionary[bytes, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    """By partial hash, so that two copies that arrive together are not both taken for new."""

    async def run_file_job[T](
        self, job: Callable[..., T], file: FileVersion, *arguments: Any, model: Model | None = None
    ) -> T:
        """Run `job` on `file`. If the file has changed, have its directory listed again."""
        try:
            return await run_job(self.executor, job, file, *arguments, model=model)
        except FileChangedError:
            self.rescan_directory(os.path.dirname(file.path))
            raise

    async def probe_file(self, path: bytes) -> list[bytes]:
        """Probe the file at `path` if it needs it. Return the paths that it was moved from."""
        if (unprobed := backlog.get_file_to_probe(self.database.db, path)) is None:
            return []
        file, has_cue_sheets = unprobed
        try:
            probe = await self.run_file_job(
                file_probing.probe_file, file, has_cue_sheets, self.allow_videos
            )
            async with self.locks.setdefault(probe.partial_hash, asyncio.Lock()):
                match = await self._match_file(file, probe)
                with self.database.write() as db:
                    track_identity.apply_probe(db, match, self.roots)
        except UnreadableError as error:
            logger.debug("skipped %s: %s", os.fsdecode(path), error)
            is_visible = has_audio_extension(path) or isinstance(error, file_probing.VideoError)
            with self.database.write() as db:
                track_identity.mark_unreadable(db, file, str(error), is_visible)
            return []
        for old_path in match.moved_from_paths:
            self.rescan_directory(os.path.dirname(old_path))
        return list(match.moved_from_paths)

    async def _match_file(self, file: FileVersion, probe: ProbeResult) -> FileMatch:
        db = self.database.db
        recordings, needs_content_hash = recording_matches.match_by_inode(db, file.path, probe)
        match = FileMatch(file, probe, recordings)
        if needs_content_hash:
            match = await self._match_by_content(file, probe)
        if not match.recordings and (
            old := recording_matches.find_partial_file(db, file.path, probe)
        ):
            with suppress(UnreadableError):
                hashes = await self.run_file_job(file_probing.hash_file_prefix, file, old.size)
                if old.partial_hash == hashes[0] and old.content_hash in (None, hashes[1]):
                    return match._replace(grown_from=old.recording)
        if candidates := track_identity.find_move_candidates(db, match):
            with suppress(TimbrelError):  # on a timeout, the files are assumed to be there
                old_paths = await run_job(
                    self.executor,
                    file_probing.find_moved_from_paths,
                    candidates,
                    probe.inode.number,
                )
                return match._replace(moved_from_paths=old_paths)
        return match

    async def _match_by_content(self, file: FileVersion, probe: ProbeResult) -> FileMatch:
        """Hash whole files, to tell apart those whose audio begins alike."""
        db, compute_hash = self.database.db, file_probing.compute_content_hash
        content_hash = probe.content_hash or await self.run_file_job(compute_hash, file)
        for recording, other_file in recording_matches.find_unhashed_files(db, probe.partial_hash):
            with suppress(TimbrelError, OSError):
                other_hash = await self.run_file_job(compute_hash, other_file)
                with self.database.write():
                    recording_matches.set_content_hash(db, [recording], other_hash)
        recordings = recording_matches.match_by_hashes(
            db, probe.partial_hash, content_hash, probe.claimed_duration
        )
        # Where a recording still has no content hash, fingerprints decide.
        for recording in recording_matches.filter_unhashed(db, recordings):
            if stored := analysis_results.get_result_data(db, recording, FINGERPRINT_KEY):
                job = AnalysisJob([FINGERPRINT_KEY], Coverage.FIRST, Coverage.FIRST)
                results = (await self.run_file_job(analyze_track, file, 0.0, None, job)).results
                if not fingerprint.is_identical_audio(stored, results[FINGERPRINT_KEY].value):
                    recordings.remove(recording)
        return FileMatch(file, probe._replace(content_hash=content_hash), recordings)
