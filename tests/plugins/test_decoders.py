import os
import struct
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
from mutagen.apev2 import APEv2
from mutagen.id3 import APIC, ID3, TCON, TMOO, TPE1

from support import write_song
from timbrel.common.errors import UnreadableError
from timbrel.common.file_version import FileVersion, compute_stat_signature
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track, write_audio
from timbrel.pipeline.excerpts import Coverage
from timbrel.pipeline.framing import iter_blocks
from timbrel.pipeline.model_file import find_starter_model
from timbrel.pipeline.mono import convert_to_mono
from timbrel.pipeline.recipe import find_recipe
from timbrel.pipeline.trainer import concatenate_results
from timbrel.workers.file_probing import compute_content_hash, probe_file
from timbrel.workers.track_analysis import AnalysisJob, analyze_track
from timbrel.workers.worker_context import WorkerContext

MUSIC = synthesize_track("metal", 0, 10)


@pytest.fixture(scope="module")
def context():
    context = WorkerContext()
    context.set_model(find_starter_model(find_recipe("default", {}, context.registry)))
    return context


def stat_file(path):
    return FileVersion(os.fsencode(path), compute_stat_signature(os.stat(path)))


def analyze_file(context, path, first_pass_only=False):
    keys, coverage = context.model.keys, Coverage.FIRST if first_pass_only else Coverage.WHOLE
    analysis = analyze_track(
        context, stat_file(path), 0.0, None, AnalysisJob(keys, coverage, Coverage.WHOLE)
    )
    vector = concatenate_results([analysis.results[key] for key in keys])
    return SimpleNamespace(
        **analysis._asdict(), vector=vector, whole=analysis.coverage == Coverage.WHOLE
    )


def assert_matches_reference(context, path, seconds=10):
    reference = write_audio(path.with_name("reference.wav"), MUSIC)
    analysis = analyze_file(context, path)
    points = context.model.space.embed(
        np.array([analysis.vector, analyze_file(context, reference).vector])
    )
    assert analysis.duration == pytest.approx(seconds, abs=0.3)
    assert points[0] @ points[1] > 0.9


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            (f"a.{suffix}", {})
            for suffix in ("mp3", "flac", "m4a", "opus", "wav", "aiff", "wma", "wv")
        ),
        ("alac.m4a", {"codec": "alac"}),
        ("8 bit.wav", {"codec": "pcm_u8"}),
        ("24 bit.wav", {"codec": "pcm_s24le", "rate": 384_000}),
        ("double.wav", {"codec": "pcm_f64le", "rate": 96_000}),
        ("a:b.flac", {"rate": 22_050}),
    ],
)
def test_common_formats_are_decoded(context, tmp_path, name, options):
    assert_matches_reference(context, write_audio(tmp_path / name, MUSIC, **options))


def write_vorbis(path, samples, rate=SYNTHESIS_RATE):
    with soundfile.SoundFile(path, "w", rate, 1, "VORBIS", format="OGG") as file:
        for chunk in np.array_split(samples, 20):
            file.write(chunk)
    return path


def test_vorbis_is_decoded(context, tmp_path):
    assert_matches_reference(context, write_vorbis(tmp_path / "a.ogg", MUSIC))


@pytest.mark.parametrize("channels", [2, 6, 8])
def test_channels_are_mixed_down(context, tmp_path, channels):
    assert_matches_reference(
        context, write_audio(tmp_path / "a.flac", np.tile(MUSIC, (channels, 1)))
    )


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
def test_out_of_phase_channels_do_not_cancel(context, tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", np.array([MUSIC, -MUSIC]), bit_rate=256_000)
    assert_matches_reference(context, path)


def test_8_khz_audio_keeps_its_duration(context, tmp_path):
    assert analyze_file(
        context, write_audio(tmp_path / "a.wav", MUSIC, rate=8000)
    ).duration == pytest.approx(10, abs=0.1)


def test_dsd_is_decoded(context, tmp_path):
    size = 4096 * 200
    level = 0.5 + 0.3 * np.sin(np.arange(8 * size) * 2 * np.pi * 440 / 2_822_400)
    bits = np.packbits(np.diff(np.floor(np.cumsum(level)), prepend=0) > 0, bitorder="little")
    header = struct.pack("<4sQQQ", b"DSD ", 28, 92 + size, 0)
    header += struct.pack("<4sQ6IQII", b"fmt ", 52, 1, 0, 1, 1, 2_822_400, 1, 8 * size, 4096, 0)
    (tmp_path / "a.dsf").write_bytes(
        header + struct.pack("<4sQ", b"data", 12 + size) + bits.tobytes()
    )
    with context.open_file(os.fsencode(tmp_path / "a.dsf")) as source:
        spectrum = next(iter_blocks(convert_to_mono(source.read(0, None)))).magnitudes.mean(axis=0)
    assert spectrum[5:].argmax() + 5 == round(440 * 2048 / SYNTHESIS_RATE)


def test_the_file_extension_is_ignored(context, tmp_path):
    assert_matches_reference(
        context, write_audio(tmp_path / "a.m4a", MUSIC).rename(tmp_path / "A.MP3")
    )


def test_video_and_several_audio_streams(context, tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as file:
        video = file.add_stream("mpeg4", 1, width=32, height=32)
        audio_streams = [file.add_stream("flac", SYNTHESIS_RATE, layout="mono") for _ in range(2)]
        file.mux(video.encode(av.VideoFrame(32, 32, "yuv420p")) + video.encode(None))
        for stream in audio_streams:
            frame = av.AudioFrame.from_ndarray(MUSIC[None], "fltp", "mono")
            frame.sample_rate, frame.pts = SYNTHESIS_RATE, 0
            file.mux(stream.encode(frame) + stream.encode(None))
    assert_matches_reference(context, tmp_path / "a.mkv")
    with pytest.raises(UnreadableError, match="video"):
        probe_file(context, stat_file(tmp_path / "a.mkv"), False)


def test_sample_rate_and_layout_may_change_mid_stream(context, tmp_path):
    first = write_audio(tmp_path / "1.mp3", MUSIC[: 5 * SYNTHESIS_RATE]).read_bytes()
    second = write_audio(
        tmp_path / "2.mp3", np.tile(MUSIC[5 * SYNTHESIS_RATE :], (2, 1)), rate=32_000
    )
    (tmp_path / "a.mp3").write_bytes(first + second.read_bytes())
    assert_matches_reference(context, tmp_path / "a.mp3")


@pytest.mark.parametrize("second_link", ["same", "rate", "codec"])
def test_chained_ogg(context, tmp_path, second_link):
    first, rest = (
        write_vorbis(tmp_path / "1.ogg", MUSIC[: 5 * SYNTHESIS_RATE]),
        MUSIC[5 * SYNTHESIS_RATE :],
    )
    second = {
        "same": lambda: write_vorbis(tmp_path / "2.ogg", rest),
        "rate": lambda: write_vorbis(tmp_path / "2.ogg", rest.repeat(2), 2 * SYNTHESIS_RATE),
        "codec": lambda: write_audio(tmp_path / "2.opus", rest),
    }[second_link]()
    (tmp_path / "a.ogg").write_bytes(first.read_bytes() + second.read_bytes())
    assert_matches_reference(context, tmp_path / "a.ogg")


@pytest.mark.parametrize("suffix", ["mp3", "flac", "m4a", "opus", "wv", "wma"])
def test_corrupt_packets_are_skipped(context, tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", MUSIC)
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 2000] = np.random.default_rng(0).bytes(2000)
    path.write_bytes(data)
    assert analyze_file(context, path).duration > 7.5


@pytest.mark.parametrize("suffix", ["mp3", "flac", "opus", "wav", "wv"])
def test_a_truncated_file_is_decoded_to_its_end(context, tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", MUSIC)
    os.truncate(path, path.stat().st_size * 6 // 10)
    assert analyze_file(context, path).duration == pytest.approx(6, abs=1.1)


def test_non_finite_samples_give_a_finite_vector(context, tmp_path):
    samples = MUSIC.copy()
    samples[[1000, 50_000, 90_000]] = np.nan, np.inf, 1e30
    soundfile.write(tmp_path / "a.wav", samples, SYNTHESIS_RATE, "FLOAT")
    assert np.isfinite(analyze_file(context, tmp_path / "a.wav").vector).all()


@pytest.mark.parametrize(
    ("create_file", "reason"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("<html>not found</html>" * 100), "not audio"),
        (lambda path: write_audio(path, 0 * MUSIC), "silent"),
        (lambda path: write_audio(path, 0 * MUSIC + 0.1), "silent"),
        (
            lambda path: write_audio(path, MUSIC[: SYNTHESIS_RATE * 9 // 10]),
            "shorter than one second",
        ),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_unreadable_files_report_the_reason(context, tmp_path, create_file, reason):
    create_file(tmp_path / "a.wav")
    with pytest.raises(UnreadableError, match=reason):
        analyze_file(context, tmp_path / "a.wav")


def test_one_second_of_audio_is_analyzed(context, tmp_path):
    assert analyze_file(context, write_audio(tmp_path / "a.wav", MUSIC[:SYNTHESIS_RATE])).whole


def test_drm_protected_files_are_rejected(context, tmp_path):
    path = write_audio(tmp_path / "a.m4a", MUSIC)
    path.write_bytes(path.read_bytes().replace(b"mp4a", b"drms"))
    with pytest.raises(UnreadableError, match="DRM"):
        analyze_file(context, path)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:4,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_with_an_audio_extension_opens_no_other_file(context, tmp_path, text):
    os.mkfifo(tmp_path / "other.wav")  # opening it would block
    (tmp_path / "a.mp3").write_text(text)
    with pytest.raises(UnreadableError):
        analyze_file(context, tmp_path / "a.mp3")


def test_sndfile_decodes_files_that_pyav_rejects(context, tmp_path):
    soundfile.write(tmp_path / "a.snd", MUSIC, SYNTHESIS_RATE, format="MAT5", subtype="PCM_16")
    with context.open_file(os.fsencode(tmp_path / "a.snd")) as source:
        assert source.decoder.name == "sndfile"
    assert_matches_reference(context, tmp_path / "a.snd")


def test_id3_lists_moods_and_cover_art(context, tmp_path):
    path, tags = write_song(tmp_path / "a.mp3", 1), ID3()
    for frame in (TCON(text=["Rock", "Pop"]), TMOO(text="Calm; WARM"), TPE1(text="Bj\xf6rk")):
        tags.add(frame)
    tags.add(APIC(mime="image/png", data=b"\x89PNG\r\n\x1a\n" + bytes(100)))
    tags.save(path)
    description = probe_file(context, stat_file(path), False).spans[0].description
    assert description.artist == "Bj\xf6rk"
    assert dict(description.labels) == {
        "rock": "genre",
        "pop": "genre",
        "calm": "mood",
        "warm": "mood",
    }


def test_badly_encoded_tags(context, tmp_path):
    path = write_song(tmp_path / "a.flac", 1, tags={"artist": "aXYb", "title": "cZd"})
    path.write_bytes(path.read_bytes().replace(b"aXYb", b"a\xff\x1bb").replace(b"cZd", b"c\0d"))
    description = probe_file(context, stat_file(path), False).spans[0].description
    assert (description.artist, description.title[0]) == ("a\ufffd b", "c")


@pytest.mark.parametrize("suffix", ["mp3", "flac", "m4a", "opus", "wv", "wma", "wav", "aiff"])
def test_retagging_keeps_the_content_hashes(context, tmp_path, suffix):
    import mutagen

    def compute_hashes():
        return probe_file(context, stat_file(path), False).partial_hash, compute_content_hash(
            context, stat_file(path)
        )

    path = write_song(tmp_path / f"a.{suffix}", 1)
    before, file = compute_hashes(), mutagen.File(path)
    if file.tags is None:
        file.add_tags()
    if isinstance(file.tags, ID3):
        file.tags.add(TPE1(text="x" * 100_000))
    else:
        file["desc"] = "x" * 20_000
    file.save()
    if suffix == "mp3":
        trailer = APEv2()
        trailer["replaygain_track_gain"] = "-3 dB"
        trailer.save(path)
        ID3(path).save(v1=2)
    assert compute_hashes() == before
    assert analyze_file(context, path).content_hash == before[1]


@pytest.fixture(scope="module")
def long_music():
    return np.concatenate([synthesize_track("metal", seed, 20) for seed in range(5)])


@pytest.mark.parametrize("suffix", ["mp3", "flac", "m4a", "opus"])
def test_excerpts_approximate_the_whole_track(context, tmp_path, long_music, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", long_music, bit_rate=48_000)
    first_pass, whole = (
        analyze_file(context, path, first_pass_only=True),
        analyze_file(context, path),
    )
    points = context.model.space.embed(np.array([first_pass.vector, whole.vector]))
    assert not first_pass.whole
    assert points[0] @ points[1] > 0.9


@pytest.mark.parametrize("passes", [[Coverage.EXCERPTS], [Coverage.FIRST, Coverage.EXCERPTS]])
def test_excerpts_approximate_the_difference_between_halves_in_every_view(
    context, tmp_path, passes
):
    halves = [np.tile(synthesize_track(style, 1, 15), 4) for style in ("metal", "piano")]
    file = stat_file(write_audio(tmp_path / "a.wav", np.concatenate(halves), rate=SYNTHESIS_RATE))
    keys, summaries = context.model.keys, None
    for coverage in passes:
        job = AnalysisJob(keys, coverage, Coverage.EXCERPTS, None, summaries)
        summaries = (analysis := analyze_track(context, file, 0.0, None, job)).summaries
    whole = analyze_track(
        context, file, 0.0, None, AnalysisJob(keys, Coverage.WHOLE, Coverage.WHOLE)
    )
    assert analysis.coverage == Coverage.EXCERPTS
    for key in keys:
        actual, expected = (result.results[key].difference for result in (analysis, whole))
        assert actual @ expected > 0.8 * np.linalg.norm(actual) * np.linalg.norm(expected)


@pytest.mark.parametrize("defect", ["silence", "truncated", "longer than its header"])
def test_misleading_excerpts_fall_back_to_the_whole_track(context, tmp_path, long_music, defect):
    gap = np.arange(len(long_music)) // SYNTHESIS_RATE // 25 == 2
    path = write_audio(
        tmp_path / "a.mp3", long_music * ~(gap & (defect == "silence")), bit_rate=32_000
    )
    if defect == "truncated":
        path = write_audio(tmp_path / "a.flac", long_music)
        os.truncate(path, path.stat().st_size // 2)
    elif defect == "longer than its header":
        path = write_audio(tmp_path / "a.flac", np.tile(long_music, 3), rate=8000)
        data = bytearray(path.read_bytes())
        data[22:26] = (100 * 8000).to_bytes(4)  # the sample count in STREAMINFO
        path.write_bytes(data)
    assert analyze_file(context, path, first_pass_only=True).whole
