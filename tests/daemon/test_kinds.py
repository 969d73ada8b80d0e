"""Music, speech and noise. The speech comes from a model of the vocal tract."""

import json
from pathlib import Path

import numpy as np
from scipy import signal

from support import get_ids, run_program, write_song
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, write_audio

FORMANTS = np.array([(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480)])


def synthesize_speech(seed, seconds=12):
    """Return syllables with gliding pitch, separated by consonants and pauses."""
    rng, chunks = np.random.default_rng(seed), []
    base_pitch = rng.uniform(100, 200)
    while sum(map(len, chunks)) < seconds * SYNTHESIS_RATE:
        length = int(rng.uniform(0.09, 0.22) * SYNTHESIS_RATE)
        pitch = base_pitch * 2 ** np.linspace(*rng.normal(0, 0.2, 2), length)
        vowel = signal.sawtooth(2 * np.pi * np.cumsum(pitch) / SYNTHESIS_RATE)
        peaks = [
            signal.iirpeak(hertz, hertz / 90, fs=SYNTHESIS_RATE) for hertz in rng.choice(FORMANTS)
        ]
        vowel = sum(signal.lfilter(*peak, vowel) for peak in peaks) * np.hanning(length) ** 0.5
        hiss = np.diff(rng.normal(0, 0.01, int(rng.uniform(0.02, 0.08) * SYNTHESIS_RATE)))
        chunks += [
            hiss,
            vowel * rng.uniform(0.4, 1),
            np.zeros(SYNTHESIS_RATE // 3 * (rng.random() < 0.15)),
        ]
    return np.concatenate(chunks) + rng.normal(0, 3e-4, sum(map(len, chunks)))


def synthesize_rain(seed, seconds=12):
    rng = np.random.default_rng(seed)
    return signal.lfilter(
        [0.03], [1, -rng.uniform(0.8, 0.95)], rng.normal(size=seconds * SYNTHESIS_RATE)
    )


def get_name_prefixes(tracks):
    return {Path(track["path"]).stem.split("-")[0] for track in tracks}


def test_the_synthesised_library_is_all_music(shared_daemon):
    assert {track["kind"] for track in shared_daemon.get_tracks_by_name().values()} == {"music"}


def test_speech_and_noise_are_excluded_unless_requested(music_directory, daemon):
    for seed in range(3):
        write_song(music_directory / f"music-{seed}.flac", seed, 8, {"genre": "Song"})
        write_audio(
            music_directory / f"speech-{seed}.flac",
            synthesize_speech(seed + 2),
            {"genre": "Podcast"},
        )
        write_audio(music_directory / f"noise-{seed}.flac", synthesize_rain(seed))
    daemon.start().wait_until_idle(indexed=9)
    client, seed, speech_path = (
        daemon.client,
        music_directory / "music-0.flac",
        music_directory / "speech-0.flac",
    )
    assert all(
        name.startswith(track["kind"]) for name, track in daemon.get_tracks_by_name().items()
    )
    assert get_name_prefixes(client.similar([seed], 9) + client.playlist([seed], 9)) == {"music"}
    assert get_name_prefixes(
        client.search("loud", 9) + client.path(seed, music_directory / "music-1.flac")
    ) == {"music"}
    assert get_name_prefixes(client.similar([seed], 9, filter={"kinds": ["noise"]})) == {"noise"}
    assert get_name_prefixes(client.similar([speech_path], 2) + client.search("podcast", 3)) == {
        "speech"
    }
    assert get_name_prefixes(client.similar([{"audio": speech_path.read_bytes()}], 3)) == {"speech"}

    daemon.run_cli("kind", speech_path, "music")
    daemon.stop()
    daemon.start()
    assert daemon.get_tracks_by_name()[speech_path.name]["id"] in get_ids(client.similar([seed], 9))
    daemon.run_cli("kind", speech_path, "detected")
    assert get_name_prefixes(client.similar([seed], 9)) == {"music"}


def test_genre_album_and_labels_override_a_detected_speech_kind(music_directory, daemon):
    album = {"album": "Songs"}
    tags = {"rap": {"genre": "Southern Rap"}, "album/skit": album, "liked": {}, "lesson": {}}
    for seed, (name, fields) in enumerate(tags.items()):
        write_audio(music_directory / f"{name}.flac", synthesize_speech(seed + 2), fields)
    write_audio(
        music_directory / "book.flac",
        synthesize_speech(3)[SYNTHESIS_RATE:],
        {"genre": "Fantasy", **album},
    )
    daemon.start().wait_until_idle(indexed=5)
    for seed in range(2):
        write_song(music_directory / f"album/{seed}.flac", seed, 8, album)
    daemon.wait_until_idle(indexed=7)
    labels = [("liked", "workout"), ("album/0", "workout"), ("lesson", "history")]
    daemon.client.label(
        {"track": music_directory / f"{name}.flac", "tag": tag} for name, tag in labels
    )
    hidden = [
        name for name, track in daemon.get_tracks_by_name().items() if track["kind"] != "music"
    ]
    assert sorted(hidden) == ["book.flac", "lesson.flac"]


def test_trained_kind_model_is_used(tmp_path, music_directory, daemon):
    # The classes are permuted, so that only the new model satisfies the last assertion.
    for seed in range(4):
        write_song(tmp_path / f"sounds/speech/{seed}.wav", seed + 1, 11, rate=SYNTHESIS_RATE)
        write_audio(
            tmp_path / f"sounds/noise/{seed}.wav", synthesize_speech(seed), rate=SYNTHESIS_RATE
        )
        write_audio(
            tmp_path / f"sounds/music/{seed}.wav", synthesize_rain(seed), rate=SYNTHESIS_RATE
        )
    model = tmp_path / "kinds.json"
    options = ("--kinds", "--features", 2, "--criterion", "bic", "-o", model)
    table = run_program("timbreld", "train", tmp_path / "sounds", *options).stdout
    assert table.count("| hybrid") == table.count("| diagonal") == 3
    assert len(json.loads((tmp_path / "kinds-curves.json").read_text())) == 18
    assert (tmp_path / "kinds-curves.png").read_bytes().startswith(b"\x89PNG")
    write_song(music_directory / "a.wav", 1, 11, rate=SYNTHESIS_RATE)
    daemon.config = f'kind_model = "{model}"'
    daemon.start().wait_until_idle(indexed=1)
    assert daemon.get_tracks_by_name()["a.wav"]["kind"] == "speech"
