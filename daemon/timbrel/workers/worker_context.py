"""The state that a worker keeps between jobs, and its access to audio files."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

from timbrel.api import Audio, Decoder, Fact, Feature, Source
from timbrel.common.errors import PluginError, TimbrelError, UnreadableError
from timbrel.common.file_version import FileVersion, compute_stat_signature
from timbrel.formats.track_description import Metadata
from timbrel.pipeline.kind_classifier import KIND_FEATURE_NAME
from timbrel.pipeline.model_file import Model
from timbrel.pipeline.plugin_guard import Heartbeat, PluginGuard, describe_plugin
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.pipeline.trainer import ProgressCallback
from timbrel.pipeline.view_extractors import TrainedView


class FileChangedError(TimbrelError):
    """The file was modified or deleted while it was being read, so the result is invalid."""


@dataclass
class OpenFile:
    """A `Source` whose output is validated, and whose errors name its decoder."""

    decoder: Decoder
    source: Source
    guard: PluginGuard
    seconds_read: float = 0.0

    @property
    def decoder_version(self) -> str:
        """The decoder's name and version."""
        return f"{self.decoder.name} {self.decoder.version}"

    def read_metadata(self) -> Metadata:
        """See `Source.tags`."""
        return self.guard.call(self.decoder, lambda: dict(self.source.tags))

    def read(self, start: float = 0.0, stop: float | None = None) -> Iterator[Audio]:
        """See `Source.read`."""
        read = partial(self.source.read, start, stop)
        return map(self._validate_audio, self.guard.iterate(self.decoder, read))

    def read_excerpt(self, start: float, seconds: float) -> Iterator[Audio]:
        """See `Source.excerpt`."""
        read = partial(self.source.excerpt, start, seconds)
        return map(self._validate_audio, self.guard.iterate(self.decoder, read))

    def get_claimed_duration(self, start: float = 0.0, stop: float | None = None) -> float:
        """Return the seconds from `start` to `stop` or to the header's duration; 0 if unknown."""
        seconds = (stop or self.source.duration or 0.0) - start
        return seconds if 0 < seconds < 1e7 else 0.0

    def compute_partial_hash(self) -> bytes:
        """See `Source.sketch`."""
        return self.guard.call(self.decoder, self.source.sketch)

    def compute_content_hash(self) -> bytes:
        """See `Source.digest`."""
        return self.guard.call(self.decoder, self.source.digest)

    def _validate_audio(self, audio: Audio) -> Audio:
        if not (isinstance(audio, Audio) and len(audio.channels) and audio.channels[0].ndim == 1):
            raise PluginError(
                f"{describe_plugin(self.decoder)} must yield `Audio` with 1-D channels"
            )
        if not 1000 <= audio.rate <= 10**7:
            raise UnreadableError(f"a sample rate of {audio.rate} Hz cannot be music")
        self.seconds_read += len(audio.channels[0]) / audio.rate
        return audio


class WorkerContext:
    """The first argument of every job: plugins, the current model and progress callbacks."""

    model: Model
    """Undefined until `set_model` is called."""

    def __init__(
        self,
        plugin_files: Iterable[str] = (),
        heartbeat: Heartbeat = lambda plugin: None,
        report_progress: ProgressCallback = lambda step, fraction: None,
        weights_files: Mapping[str, str] | None = None,
        on_open: Callable[[bytes], None] = lambda path: None,
    ) -> None:
        """`on_open` gets each path before it is opened, so that a crash can be attributed to it."""
        self._plugin_files, self._on_open = plugin_files, on_open
        self.guard = PluginGuard(heartbeat, weights_files)
        self.report_progress = report_progress

    @cached_property
    def registry(self) -> PluginRegistry:
        """The installed and single-file plugins."""
        return PluginRegistry(self._plugin_files)

    @cached_property
    def _decoders(self) -> list[Decoder]:
        return self.registry.create_decoders()

    @cached_property
    def facts(self) -> list[Fact]:
        """An instance of each `Fact` plugin."""
        return self.registry.create_facts()

    @cached_property
    def voicing_feature(self) -> Feature:
        """The feature from which a track's kind is classified."""
        return self.registry.create_plugin(Feature, KIND_FEATURE_NAME, {})

    def set_model(self, model: Model) -> None:
        """Make `model` the current model, and invalidate `views`."""
        self.model = model
        vars(self).pop("views", None)

    @cached_property
    def views(self) -> list[TrainedView]:
        """The current model's views."""
        return self.model.load_views(self.registry)

    @contextmanager
    def open_file(self, path: bytes) -> Iterator[OpenFile]:
        """Open `path` with the first decoder that accepts it, or raise the first one's error."""
        self._on_open(path)
        stat_result = os.stat(path)
        if not stat.S_ISREG(stat_result.st_mode):
            raise UnreadableError("not a regular file")
        if not stat_result.st_size:
            raise UnreadableError("empty file")
        errors = []
        for decoder in self._decoders:
            try:
                source = self.guard.call(decoder, decoder.open, path)
            except UnreadableError as error:
                errors.append(error)
                continue
            if not isinstance(source, Source):
                raise PluginError(f"{describe_plugin(decoder)} must return a `Source` from `open`")
            try:
                yield OpenFile(decoder, source, self.guard)
            finally:
                self.guard.call(decoder, source.close)
            return
        raise errors[0]


@contextmanager
def require_unchanged(file: FileVersion) -> Iterator[os.stat_result]:
    """Raise `FileChangedError` unless `file` has its stat signature before and after the block."""

    def check_signature() -> os.stat_result:
        try:
            stat_result = os.stat(file.path)
        except FileNotFoundError, NotADirectoryError:
            raise FileChangedError("the file no longer exists") from None
        if compute_stat_signature(stat_result) != file.stat_signature:
            raise FileChangedError("the file was modified since it was listed")
        return stat_result

    stat_result = check_signature()
    try:
        yield stat_result
    finally:
        # Also after an error, so that a partly written file is not reported as damaged.
        check_signature()
