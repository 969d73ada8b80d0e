"""Audio and cover art, as `timbrel web` serves them."""

import io
import os
import shutil
import wave
from urllib.parse import urlsplit

import av
import numpy as np
import psutil
import pytest
from mutagen.flac import FLAC, Picture

from support import wait_until, write_song
from timbrel_client.web.wav_transcoder import UndecodableError, WavTranscoder
from web_support import TRACK_COUNT, TRANSCODED_FORMATS, encode_png

pytest_plugins = ["web_fixtures"]

SAMPLE_RATE = 44_100
HEADER_BYTES = 44


def decode_samples(path):
    """Return the samples of a mono file, decoded from its start."""
    with av.open(path) as file:
        resampler = av.AudioResampler("s16", "stereo")
        frames = [output for frame in file.decode(audio=0) for output in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0, ::2] for frame in frames])


def get_left_channel(pcm):
    return np.frombuffer(pcm, "<i2")[::2]


def test_audio_is_served_by_id_in_ranges(site, library_directory):
    track, other_track = site.find_track("piano-1"), site.find_track("metal-1")
    response = site.send_request("GET", track["audio"], headers={"Range": "bytes=10-19"})
    assert (response.status, response.getheader("Content-Type")) == (206, "audio/flac")
    assert response.body == (library_directory / "piano/piano-1.flac").read_bytes()[10:20]
    assert site.send_request("GET", site.find_track("latin")["audio"]).body.startswith(b"fLaC")
    assert site.send_request("GET", f"/audio/{track['id']}").status == 401
    assert (
        site.send_request(
            "GET", f"/audio/{other_track['id']}?{urlsplit(track['audio']).query}"
        ).status
        == 401
    )
    assert site.send_request("GET", site.find_track(None, state="skipped")["audio"]).status == 404


@pytest.mark.parametrize("name", TRANSCODED_FORMATS)
def test_any_range_of_a_transcoded_track_has_the_samples_at_its_offset(site, web_daemon, name):
    url = site.find_track(os.path.splitext(name)[0])["audio"] + "&wav"
    expected = decode_samples(web_daemon.music_directories[1] / "foreign" / name)
    full_body = site.send_request("GET", url).body
    with wave.open(io.BytesIO(full_body)) as file:
        assert file.getnframes() / file.getframerate() == pytest.approx(30, abs=0.2)
    assert np.array_equal(
        get_left_channel(full_body[HEADER_BYTES:])[: 29 * SAMPLE_RATE], expected[: 29 * SAMPLE_RATE]
    )
    offset = HEADER_BYTES + 4 * 20 * SAMPLE_RATE
    response = site.send_request("GET", url, headers={"Range": f"bytes={offset}-{offset + 3999}"})
    assert response.getheader("Content-Range") == f"bytes {offset}-{offset + 3999}/{len(full_body)}"
    tolerance = (
        SAMPLE_RATE // 1000 if name.endswith(".wma") else 0
    )  # its timestamps are in milliseconds
    starts = range(20 * SAMPLE_RATE - tolerance, 20 * SAMPLE_RATE + tolerance + 1)
    assert any(
        np.array_equal(get_left_channel(response.body), expected[start : start + 1000])
        for start in starts
    )


def test_ranges_at_the_edges_of_a_transcoded_track(site):
    url = site.find_track("apple")["audio"]
    full_body = site.send_request("GET", url).body
    size = len(full_body)
    for byte_range, status, body in [
        ("0-0", 206, full_body[:1]),
        ("41-50", 206, full_body[41:51]),
        (f"{size - 1001}-", 206, full_body[-1001:]),
        (f"{size - 7}-{size + 99}", 206, full_body[-7:]),
        (f"{size}-", 416, b""),
        ("0-1,5-6", 200, full_body),
    ]:
        response = site.send_request("GET", url, headers={"Range": f"bytes={byte_range}"})
        assert (response.status, response.body == body) == (status, True), byte_range
    with site.connect() as connection:
        for http_method, body in [("HEAD", b""), ("GET", full_body)]:
            connection.request(http_method, url)
            response = connection.getresponse()
            assert response.getheader("Content-Length") == str(size)
            assert response.read() == body


def test_a_cue_track_is_exactly_its_segment(site, web_daemon):
    body = site.send_request("GET", site.find_track("interlude")["audio"]).body
    expected = decode_samples(web_daemon.music_directories[1] / "set.flac")[
        6 * SAMPLE_RATE : 12 * SAMPLE_RATE
    ]
    assert np.array_equal(get_left_channel(body[HEADER_BYTES:]), expected)


def test_a_client_that_disconnects_leaves_no_file_open(site):
    def list_open_files():
        return [file for file in server.open_files() if file.path.endswith("lengthy.flac")]

    server = psutil.Process(site.process.pid)
    for _ in range(2):
        with site.connect() as connection:
            connection.request("GET", site.find_track("lengthy")["audio"] + "&wav")
            with connection.getresponse() as response:
                response.read(1000)
                assert list_open_files()  # so the remainder is decoded on demand, and not buffered
        wait_until(lambda: not list_open_files())


def test_very_long_short_and_indirect_files(tmp_path):
    path = write_song(tmp_path / "short.aiff", 1)
    transcoder = WavTranscoder(str(path), 0, 30 * 3600)
    assert 2**31 < transcoder.size < 2**32
    assert b"".join(transcoder.read_range(transcoder.size - 10, transcoder.size)) == bytes(10)
    transcoder.close()
    (tmp_path / "list.wma").write_text("ffconcat version 1.0\nfile short.aiff\n")
    with pytest.raises(UndecodableError):
        WavTranscoder(str(tmp_path / "list.wma"), 0, 4)


def test_cover_art_comes_from_the_file_or_else_the_directory(
    site, web_daemon, extra_directory, tmp_path
):
    flac, picture = FLAC(write_song(tmp_path / "pictured.flac", 1020)), Picture()
    picture.data, picture.mime = encode_png(10), "image/png"
    flac.add_picture(picture)
    flac.save()
    shutil.move(tmp_path / "pictured.flac", extra_directory)
    write_song(extra_directory / "bare.flac", 1021)
    web_daemon.wait_for_status(indexed=TRACK_COUNT + 2)
    embedded_track, plain_track = site.find_track("pictured"), site.find_track("bare")
    (extra_directory / "cover.svg").write_text("<svg/>")
    os.mkfifo(extra_directory / "cover.jpg")
    assert site.send_request("GET", plain_track["cover"]).status == 204
    (extra_directory / "Folder.PNG").write_bytes(encode_png(200))
    for track, shade in ((embedded_track, 10), (plain_track, 200)):
        response = site.send_request("GET", track["cover"])
        assert (response.body, response.getheader("Content-Type")) == (
            encode_png(shade),
            "image/png",
        )
    assert site.send_request("GET", f"/cover/{plain_track['id']}").status == 401
