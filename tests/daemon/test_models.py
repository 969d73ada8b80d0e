import json
import shutil

import numpy as np

from support import ROOT, Daemon, get_ranking, get_style, run_program, wait_until, write_song
from timbrel.evaluation.synthesis import STYLES, synthesize_track, write_audio

SMALL_RECIPES_CONFIG = """
plugins = ["{example}"]
recipes.small.views = [{{ feature = "mfcc", encoder = {{ name = "lasso", k = 32 }} }}]
recipes.triangle.views = [{{ feature = "mfs", encoder = {{ name = "triangle", k = 32 }} }}]
""".format(example=ROOT / "plugins/examples/triangle/timbrel_triangle.py")


def test_recipe_change_resumes_after_a_kill_and_keeps_serving(indexed_library, daemon):
    old_model = daemon.start().wait_until_idle()["model"]
    old_ranking = get_ranking(daemon.client.similar([1], 29))
    daemon.stop()
    daemon.start("--recipe", "lasso")
    wait_until(lambda: daemon.client.status()["analysed"] >= 3)
    daemon.client.request("pause")
    status = daemon.client.status()
    assert (status["model"], status["indexed"]) == (old_model, 30)
    assert get_ranking(daemon.client.similar([1], 29)) == old_ranking
    daemon.process.kill()
    daemon.process.wait()

    daemon.start("--recipe", "lasso")
    write_song(indexed_library / "new.flac", 77)
    wait_until(
        lambda: daemon.client.similar([1], 29)[28] and daemon.client.status()["recipe"] == "lasso"
    )
    assert daemon.wait_until_idle(indexed=31)["analysed"] <= 32 - status["analysed"]
    assert {get_style(track) for track in daemon.client.search("metal", 6)} == {"metal"}


def test_training_is_deterministic_and_its_model_file_is_served(
    library_directory, library_copy, daemon, tmp_path
):
    (config := tmp_path / "config.toml").write_text(SMALL_RECIPES_CONFIG)
    for name in "ab":
        run_program(
            "timbreld",
            "train",
            library_directory,
            "--recipe",
            "small",
            "--config",
            config,
            "-o",
            tmp_path / name,
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    daemon.start("--model", tmp_path / "a").wait_until_idle(indexed=30, recipe="small")
    assert get_style(daemon.client.similar([library_copy / "metal/metal-1.flac"])[0]) == "metal"


def test_recipe_without_a_starter_is_trained_once(library_copy, daemon):
    daemon.config = SMALL_RECIPES_CONFIG
    model = daemon.start("--recipe", "triangle").wait_until_idle(indexed=30)["model"]
    assert get_style(daemon.client.similar([library_copy / "piano/piano-1.flac"])[0]) == "piano"
    daemon.stop()
    daemon.start("--recipe", "triangle").wait_until_idle(model=model, analysed=0)
    check_result = run_program(
        "timbreld", "plugins", "--check", "triangle", "--config", daemon.home / "config.toml"
    )
    assert "keeps the contract" in check_result.stdout


def test_two_passes_give_the_scores_of_a_single_pass(music_directory, daemon):
    for seed in range(10):
        sections = [synthesize_track(STYLES[(seed + offset) % 5], seed, 6) for offset in range(3)]
        write_audio(music_directory / f"{seed}.wav", np.concatenate(sections * 7), rate=22_050)

    def get_scores(running_daemon):
        return [track["score"] for track in running_daemon.client.similar([1], 9)]

    daemon.start()
    assert (
        wait_until(lambda: (status := daemon.client.status())["refined"] and status)["pending"] == 0
    )
    daemon.wait_until_idle(analysed=10, refined=10)
    with Daemon(music_directory) as single_pass_daemon:
        single_pass_daemon.config = "first_pass = false"
        single_pass_daemon.start().wait_until_idle(analysed=10, refined=0)
        assert np.allclose(get_scores(daemon), get_scores(single_pass_daemon), atol=2e-3)
    excerpt_scores = get_scores(daemon)
    daemon.stop()
    daemon.config = "whole_tracks = true"
    daemon.start().wait_until_idle(analysed=0, refined=10)
    assert not np.allclose(whole_scores := get_scores(daemon), excerpt_scores, atol=2e-3)
    daemon.stop()
    daemon.config = ""
    daemon.start().wait_until_idle(analysed=0, refined=0)
    assert np.allclose(get_scores(daemon), whole_scores, atol=1e-5)


def test_only_added_views_are_computed(music_directory, daemon):
    for seed in range(10):
        write_song(music_directory / f"{seed}.wav", seed, seconds=3, rate=22_050)
    views = [
        '{ feature = "mfcc", standardise = false, pooling = "statistics", weight = %s }',
        '{ feature = "harmony", standardise = false }',
    ]

    def index_with_views(view_count, weight):
        daemon.config = f"recipes.mine.views = [{', '.join(views[:view_count]) % weight}]"
        status = daemon.start("--recipe", "mine").wait_until_idle(indexed=10, next_model=None)
        ranking = get_ranking(daemon.client.similar([1], 9))
        daemon.stop()
        return status["analysed"], ranking

    analyzed_count, first = index_with_views(1, 1)
    assert analyzed_count == 10
    assert (both := index_with_views(2, 1))[0] == 10
    analyzed_count, weighted = index_with_views(2, 5)
    assert (analyzed_count, weighted != both[1] != first) == (0, True)
    assert index_with_views(1, 1) == (0, first)


def test_the_space_is_refitted_saved_and_rebuilt_when_damaged(music_directory, daemon):
    for seed in range(220):
        tags = {"artist": f"artist {seed % 55}", "genre": STYLES[seed % 5]}
        write_song(music_directory / f"{seed}.wav", seed, seconds=1.5, tags=tags, rate=22_050)
    metric = daemon.start().wait_until_idle(indexed=220)["metric"]
    assert metric["source"] == "library"
    # An artist here is a style's every eleventh seed, so held-out artists must rank above chance.
    assert metric["auc"]["unsupervised"] > 0.8
    expected = get_ranking(daemon.client.similar([1]))
    for corrupt in (
        lambda path: path.write_bytes(b"\0" * 999),
        lambda path: shutil.rmtree(path.parent),
    ):
        daemon.stop()
        corrupt(next((daemon.state / "derived").glob("*index*")))
        daemon.start().wait_until_idle(indexed=220, analysed=0, faults=[])
        assert get_ranking(daemon.client.similar([1])) == expected
        assert len(list((daemon.state / "derived").iterdir())) == 2


def test_evaluate_reports_grid_variants_and_baselines(library_directory, tmp_path):
    rows = [
        f"{style}/{path.name},{style}{int(path.stem[-1]) % 3},{style}"
        for style in STYLES
        for path in (library_directory / style).iterdir()
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,artist,genre", *rows, "absent.mp3,x,y"]))
    options = ["--recipe", "paper", "--grid", "tau=1,4", "--labels", tmp_path / "labels.csv"]
    result = run_program(
        "timbreld", "evaluate", library_directory, *options, "-o", tmp_path / "out"
    )
    assert "line 32: no file matches absent.mp3" in result.stderr
    systems = json.loads((tmp_path / "out/results.json").read_text())["systems"]
    assert list(systems) == ["paper", "paper tau=1", "paper tau=4", "no-encoding", "chance"]
    assert systems["paper"]["tag_auc"]["value"] > 0.95 > systems["chance"]["tag_auc"]["value"]
    assert systems["chance"]["artist_map"]["p"] < 0.05
    assert (tmp_path / "out/results.png").read_bytes().startswith(b"\x89PNG")
