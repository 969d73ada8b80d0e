"""Analysis of one track: selecting the extractors and the audio for a pass, and running them."""

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from timbrel.api import Audio, Floats
from timbrel.common.errors import PluginError, UnreadableError
from timbrel.common.file_version import FileVersion
from timbrel.pipeline import extractors
from timbrel.pipeline.excerpts import FIRST_PASS_EXCERPT_COUNT, Coverage, ExcerptPlan, Window
from timbrel.pipeline.extraction import AudioSegment, NoSoundError, run_extractors
from timbrel.pipeline.extractors import (
    FINGERPRINT_KEY,
    KIND_OVERRIDE_KEY,
    OUTLINE_KEY,
    Extractor,
    ExtractorResult,
    PassSummary,
    TrackAnalysis,
)
from timbrel.pipeline.kind_classifier import KIND_TAGS, KindExtractor, KindModel, is_music_by_tags
from timbrel.pipeline.trainer import concatenate_results
from timbrel.pipeline.view_extractors import TrainedView, ViewExtractor
from timbrel.protocol import Kind
from timbrel.workers.worker_context import OpenFile, WorkerContext, require_unchanged

_MIN_EXCERPT_FRACTION = 0.6
"""The fraction of an excerpt that must be decoded, and in the first pass must not be silent."""
_DURATION_TOLERANCE_SECONDS = 1.0

_SerializedSummaries = dict[int, list[tuple[list[int], bytes]]]
"""By extractor key, the shape and little-endian float32 data of each array."""

type SeedAnalysis = tuple[Floats, Kind, bytes]
"""A seed's pooled vector, kind and fingerprint."""


class AnalysisJob(NamedTuple):
    """The parameters of one pass. `keys` are those of the extractors to run."""

    keys: Collection[int]
    coverage: Coverage
    final_coverage: Coverage
    """The coverage of the last pass."""
    kinds: KindModel | None = None
    summaries: bytes | None = None
    """The serialized partial results of the first pass, from which this one resumes."""


def analyze_track(
    context: WorkerContext, file: FileVersion, start: float, stop: float | None, job: AnalysisJob
) -> TrackAnalysis:
    """Analyze `file` from `start` to `stop`, in seconds, with the views of `context.model`."""
    with require_unchanged(file):
        return _analyze_path(context, file.path, start, stop, job)


def analyze_seed(
    context: WorkerContext, audio: bytes, is_path: bool, kinds: KindModel, coverage: Coverage
) -> SeedAnalysis:
    """Analyze `audio`, which is a path if `is_path`, and otherwise a file's contents."""
    if not is_path:
        with tempfile.NamedTemporaryFile(prefix="timbrel-") as file:
            file.write(audio)
            file.flush()
            return analyze_seed(context, os.fsencode(file.name), True, kinds, coverage)
    job = AnalysisJob([*context.model.keys, kinds.key, FINGERPRINT_KEY], coverage, coverage, kinds)
    results = _analyze_path(context, audio, 0.0, None, job).results
    vector = concatenate_results([results[key] for key in context.model.keys])
    return vector, results[kinds.key].value["kind"], results[FINGERPRINT_KEY].value


def _analyze_path(
    context: WorkerContext, path: bytes, start: float, stop: float | None, job: AnalysisJob
) -> TrackAnalysis:
    previous = _deserialize_summaries(job.summaries) if job.coverage == Coverage.EXCERPTS else {}
    # If the excerpts fail, decoding the whole track decides whether the file is unreadable.
    with suppress(UnreadableError), context.open_file(path) as audio_file:
        can_resume = bool(previous) and previous.keys() >= _get_resumable_keys(context, job)
        duration = audio_file.get_claimed_duration(start, stop)
        plan = ExcerptPlan.for_pass(duration, job.coverage, job.final_coverage, can_resume)
        if plan.excerpt_count:
            by_key = _create_extractors(context, job, plan, previous if can_resume else {})
            passages = build_excerpt_passages(audio_file, start, plan, list(by_key.values()))
            results = _run_extractors(context, job, by_key, passages)
            summaries = (
                _serialize_summaries(results)
                if plan.excerpt_indices.stop < plan.excerpt_count
                else None
            )
            return TrackAnalysis(
                _drop_summaries(results),
                job.coverage,
                audio_file.decoder_version,
                summaries=summaries,
            )
    with context.open_file(path) as audio_file:
        return _analyze_whole_track(context, audio_file, start, stop, job)


def _analyze_whole_track(
    context: WorkerContext, audio_file: OpenFile, start: float, stop: float | None, job: AnalysisJob
) -> TrackAnalysis:
    def run_pass(duration: float) -> dict[int, ExtractorResult]:
        audio_file.seconds_read = 0.0
        by_key = _create_extractors(context, job, ExcerptPlan(duration), {})
        return _run_extractors(context, job, by_key, [AudioSegment(audio_file.read(start, stop))])

    try:
        results = run_pass(claimed_duration := audio_file.get_claimed_duration(start, stop))
        if abs(audio_file.seconds_read - claimed_duration) > _DURATION_TOLERANCE_SECONDS:
            results = run_pass(audio_file.seconds_read)  # window positions depend on the duration
    except NoSoundError:
        if audio_file.seconds_read < 1:
            raise UnreadableError("shorter than one second") from None
        raise
    return TrackAnalysis(
        _drop_summaries(results),
        Coverage.WHOLE,
        audio_file.decoder_version,
        audio_file.seconds_read,
        audio_file.compute_content_hash() if start == 0 and stop is None else None,
    )


def _get_resumable_keys(context: WorkerContext, job: AnalysisJob) -> set[int]:
    """Return the keys in `job` of the extractors that can resume from a summary."""
    return set(job.keys) - {
        FINGERPRINT_KEY,
        OUTLINE_KEY,
        *map(extractors.compute_fact_key, context.facts),
    }


def _create_extractors(
    context: WorkerContext,
    job: AnalysisJob,
    plan: ExcerptPlan,
    summaries: Mapping[int, PassSummary],
) -> dict[int, Extractor]:
    guard, kinds = context.guard, job.kinds
    by_key: dict[int, Extractor] = {}
    if _get_resumable_keys(context, job) - {kinds and kinds.key}:
        for key, view in zip(context.model.keys, context.views, strict=True):
            if key in job.keys:
                by_key[key] = ViewExtractor(view, plan, guard, summaries.get(key))
    # The kind is classified again whenever the network runs, as after `timbreld fetch`.
    if kinds and ((key := kinds.key) in job.keys or _find_embedding_key(kinds, by_key)):
        by_key[key] = KindExtractor(kinds, context.voicing_feature, plan, guard, summaries.get(key))
        # A new kind replaces the stored one, so it needs the second opinion again.
        for key, view in _find_second_opinion_views(context).items():
            by_key[key] = ViewExtractor(view, plan, guard, summaries.get(key))
    if FINGERPRINT_KEY in job.keys:
        by_key[FINGERPRINT_KEY] = extractors.FingerprintExtractor(plan)
    if OUTLINE_KEY in job.keys and not plan.excerpt_count:
        by_key[OUTLINE_KEY] = extractors.OutlineExtractor()
    # A fact cannot be resumed, so it runs only in the last pass.
    for fact in (
        context.facts if not plan.excerpt_count or job.coverage == job.final_coverage else []
    ):
        if (key := extractors.compute_fact_key(fact)) in job.keys:
            by_key[key] = extractors.FactExtractor(fact, plan, guard)
    return by_key


def _find_embedding_key(kinds: KindModel, extractor_by_key: Mapping[int, Extractor]) -> int | None:
    """Return the key of the view whose result is the embedding that `kinds` can use."""
    name = kinds.network and kinds.network[0]
    keys = (
        key
        for key, extractor in extractor_by_key.items()
        if isinstance(extractor, ViewExtractor) and extractor.view.is_mean_of(name)
    )
    return next(keys, None)


def _find_second_opinion_views(context: WorkerContext) -> dict[int, TrainedView]:
    """Return the current model's views that have `KIND_TAGS`, by extractor key."""
    views = zip(context.model.keys, context.views, strict=True)
    return {key: trained for key, trained in views if KIND_TAGS.issubset(trained.view.tags)}


def _run_extractors(
    context: WorkerContext,
    job: AnalysisJob,
    extractor_by_key: dict[int, Extractor],
    passages: Sequence[AudioSegment],
) -> dict[int, ExtractorResult]:
    selected = list(extractor_by_key.values())
    results = dict(zip(extractor_by_key, run_extractors(selected, passages), strict=True))
    if any(isinstance(extractor, ViewExtractor) for extractor in selected):
        model = context.model
        for key, trained, part in zip(model.keys, context.views, model.parts, strict=True):
            if key in results and (size := len(results[key].value)) != part.size:
                raise PluginError(
                    f"encoder `{trained.view.encoder.name}` and pooling "
                    f"`{trained.view.pooling.name}` gave {size} numbers, "
                    f"but {part.size} when the model was trained"
                )
    if (kinds := job.kinds) and (embedding_key := _find_embedding_key(kinds, extractor_by_key)):
        (totals,) = results[kinds.key].summary or []
        kind = kinds.classify_track(totals, results[embedding_key].value)
        results[kinds.key] = ExtractorResult({"kind": kind}, summary=[totals])
    if kinds and any(
        key in results and is_music_by_tags(trained.view.tags, results[key].value)
        for key, trained in _find_second_opinion_views(context).items()
    ):
        # The stored kind may have a higher coverage, and then a result of its key would be ignored.
        results[KIND_OVERRIDE_KEY] = ExtractorResult({"kind": "music"})
        if kinds.key in results:
            results[kinds.key] = results[kinds.key]._replace(value={"kind": "music"})
    return results


def build_excerpt_passages(
    audio_file: OpenFile, start: float, plan: ExcerptPlan, readers: Sequence[Extractor]
) -> list[AudioSegment]:
    """Return lazy passages that cover all the audio that `readers` need, in order of time.

    `start` is the track's offset in `audio_file`, in seconds.
    """

    def read_window(window: Window) -> Iterator[Audio]:
        previous_total = audio_file.seconds_read
        yield from audio_file.read_excerpt(start + window.start, window.seconds)
        seconds_read = audio_file.seconds_read - previous_total
        if seconds_read < _MIN_EXCERPT_FRACTION * min(window.seconds, plan.duration):
            raise UnreadableError("an excerpt extends past the end of the file")

    passages = []
    for index in (
        plan.excerpt_indices if any(extractor.reads_blocks for extractor in readers) else ()
    ):
        window = plan.get_excerpt(index)
        min_sound_seconds = (
            _MIN_EXCERPT_FRACTION * window.seconds * (index < FIRST_PASS_EXCERPT_COUNT)
        )
        passages.append(
            AudioSegment(read_window(window), window, min_sound_seconds=min_sound_seconds)
        )
    windows = {window for extractor in readers for window in extractor.windows}
    for window in sorted(windows, key=lambda window: -window.seconds):
        if not any(passage.window.contains(window) for passage in passages):
            passages.append(AudioSegment(read_window(window), window, is_framed=False))
    return sorted(passages, key=lambda passage: passage.window)


def _drop_summaries(results: dict[int, ExtractorResult]) -> dict[int, ExtractorResult]:
    return {key: result._replace(summary=None) for key, result in results.items()}


def _serialize_summaries(results: Mapping[int, ExtractorResult]) -> bytes:
    return msgspec.msgpack.encode(
        {
            key: [(np.shape(array), np.asarray(array, "<f4").tobytes()) for array in result.summary]
            for key, result in results.items()
            if result.summary is not None
        }
    )


def _deserialize_summaries(data: bytes | None) -> dict[int, PassSummary]:
    serialized = msgspec.msgpack.decode(data, type=_SerializedSummaries) if data else {}
    return {
        key: [np.frombuffer(values, "<f4").reshape(shape).astype(float) for shape, values in arrays]
        for key, arrays in serialized.items()
    }
