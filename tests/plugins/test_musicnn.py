import numpy as np
import pytest

from support import Daemon, get_style, run_program, write_song
from timbrel_client import RefusedError
from timbrel_plugins.musicnn import MagnaTagATune, MillionSong
from timbrel_plugins.musicnn.spectrogram import PATCH_SAMPLES, SAMPLE_RATE, compute_log_mel

TIME = np.arange(PATCH_SAMPLES) / SAMPLE_RATE
SWEEPS = np.float32(
    0.1 * np.sin(2 * np.pi * 220 * TIME * (1 + TIME)) * (1 + np.sign(np.sin(4 * np.pi * TIME)))
    + 0.02 * np.sin(2 * np.pi * 3000 * TIME**3)
)[None]
# The four highest outputs for SWEEPS of the authors' code, on TensorFlow 2.15 and librosa.
REFERENCE = {
    MillionSong: {4: 0.343212, 5: 0.165261, 30: 0.144633, 6: 0.135912},
    MagnaTagATune: {3: 0.070098, 6: 0.064172, 11: 0.037876, 5: 0.021754},
}


@pytest.mark.parametrize("model", REFERENCE)
def test_outputs_match_the_reference_implementation_at_any_gain(weights_path, model):
    network = model().load(weights_path)
    probabilities = network.predict(compute_log_mel(SWEEPS))[0, 200:]
    top_outputs = {int(index): probabilities[index] for index in np.argsort(-probabilities)[:4]}
    assert top_outputs == pytest.approx(REFERENCE[model], abs=1e-3)
    loud, quiet = model().embed(np.vstack([SWEEPS, SWEEPS / 30]), network)
    assert loud == pytest.approx(quiet, abs=1e-3)


def test_a_running_daemon_adds_the_embeddings_after_fetch(
    data_home, weights_path, library_directory
):
    with Daemon(library_directory) as daemon:
        client = daemon.start().client
        daemon.wait_until_idle(indexed=30, weights=False)
        assert "timbreld fetch" in daemon.run_cli("status").stdout
        with pytest.raises(RefusedError, match=r"no tag `dance`.*timbreld fetch"):
            client.search("dance")
        run_program("timbreld", "fetch", "--from", weights_path)
        daemon.wait_for_status(weights=True)
        assert client.similar([1])
        daemon.wait_until_idle(indexed=30, analysed=60, next_model=None, faults=[])

        tracks = client.search("dance music", 4)
        assert {(get_style(track), track["tags"][0]["source"]) for track in tracks} == {
            ("techno", "pretrained")
        }
        assert {get_style(track) for track in client.search("something relaxing", 4)} <= {
            "ambient",
            "piano",
        }
        assert client.search("opera", 1)[0]["score"] < 0.5 < tracks[0]["score"]

        before = [track["id"] for track in client.search("dance", 7)]
        client.label([{"track": library_directory / "piano/piano-1.flac", "tag": "dance"}])
        first, *rest = client.search("dance", 6)
        assert first["tags"][0]["source"] == "given"
        assert {track["id"] for track in rest} <= set(before)


def test_a_label_refines_a_measured_word(music_directory, daemon):
    for seed in range(15):
        write_song(music_directory / f"{seed}.flac", seed)
    client = daemon.start().client
    daemon.wait_until_idle(indexed=15)
    before = [track["id"] for track in client.search("fast", 15)]
    client.label([{"track": before[7], "tag": "fast"}])
    after = [track["id"] for track in client.search("fast", 15)]
    assert after[0] == before[7]
    previous_ranks = [before.index(track) for track in after[1:]]
    assert np.corrcoef(previous_ranks, range(14))[0, 1] > 0.9
