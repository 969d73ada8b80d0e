from concurrent.futures import ThreadPoolExecutor

import pytest

from support import get_style
from timbrel.evaluation.synthesis import STYLES, synthesize_track, write_audio
from timbrel_client import RefusedError


@pytest.fixture(scope="module")
def client(shared_daemon):
    return shared_daemon.client


def catch_refusal(call, *arguments, **options):
    """Return the `RefusedError` that `call(*arguments, **options)` must raise."""
    with pytest.raises(RefusedError) as caught:
        call(*arguments, **options)
    return caught.value


def test_similar_tracks_have_the_style_of_the_seed(shared_daemon, client):
    for track in shared_daemon.get_tracks_by_name().values():
        results = client.similar([track["path"]], 4)
        assert {get_style(result) for result in results} == {get_style(track)}
        assert track["id"] not in [result["id"] for result in results]
        assert results == client.similar([track["id"]], 4)


def test_scores_are_descending_and_between_zero_and_one(client):
    scores = [track["score"] for track in client.similar([1], 10_000)]
    assert len(scores) == 29
    assert 1 >= scores[0] >= scores[-1] >= 0
    assert scores == sorted(scores, reverse=True)


def test_multiple_and_negative_seeds(library_directory, client):
    piano, techno = (
        library_directory / "piano/piano-1.flac",
        library_directory / "techno/techno-1.flac",
    )
    assert {get_style(track) for track in client.similar([piano, techno], 10)} == {
        "piano",
        "techno",
    }
    negative_seed = client.similar([piano], 6)[-1]
    results = client.similar([piano], 10, unlike=[negative_seed["id"]])
    assert get_style(negative_seed) not in {get_style(track) for track in results}


def test_seeds_by_name(client):
    assert client.similar([{"words": "metal no 2"}], 1)[0]["title"].startswith("Metal")
    results = client.similar([{"artist": "PIANO generator 1"}], 4)
    assert {track["artist"] for track in results} == {"Piano Generator 2", "Piano Generator 3"}


def test_seeds_from_outside_the_library(client, tmp_path):
    path = write_audio(tmp_path / "new.opus", synthesize_track("chiptune", 999))
    results = client.similar([path], 5)
    assert {get_style(track) for track in results} == {"chiptune"}
    assert client.similar([{"audio": path.read_bytes()}], 5) == results
    assert catch_refusal(client.similar, [{"audio": b"not audio"}]).code == "unreadable"
    assert catch_refusal(client.similar, [tmp_path / "absent.mp3"]).code == "unknown_track"
    assert catch_refusal(client.similar, [9999]).code == "unknown_track"


@pytest.mark.parametrize("style", STYLES)
def test_search_returns_given_then_predicted_tracks(client, style):
    results = client.search(style.upper(), 6)
    assert {get_style(track) for track in results} == {style}
    assert [track["tags"][0]["source"] for track in results] == ["given"] * 3 + ["predicted"] * 3


def test_negation_and_measured_words(client):
    results = client.search("-techno", 100)
    assert len(results) == 27
    assert {get_style(track) for track in results[-3:]} == {"techno"}
    assert {get_style(track) for track in client.search("dark smooth", 6)} == {"ambient"}
    assert client.search("loud", 1)[0]["tags"][0]["source"] == "measured"


def test_a_typo_is_corrected_unless_it_is_quoted(client):
    assert client.search("tecno") == client.search("techno")
    error = catch_refusal(client.search, '"tecno"')
    assert (error.code, error.details["suggestions"][0]) == ("unknown_tag", "techno")


def test_annotation(library_directory, client):
    predictions = [
        prediction
        for prediction in client.annotate(library_directory / "metal/metal-6.m4a")
        if prediction["tag"] in STYLES
    ]
    assert (predictions[0]["tag"], predictions[0]["source"]) == ("metal", "predicted")
    assert predictions[0]["probability"] > 0.5 > predictions[1]["probability"]


def test_filters_and_words_with_examples(library_directory, client):
    seed = [library_directory / "piano/piano-1.flac"]
    assert [
        get_style(track)
        for track in client.similar(seed, 9, filter={"folder": library_directory / "metal"})
    ] == ["metal"] * 6
    assert client.similar(seed, filter={"folder": library_directory / "met"}) == []
    assert len(client.search("piano", filter={"artist": "metal generator 1"})) == 2
    assert len(client.similar(seed, filter={"tag": "Techno"})) == 3
    assert len(client.search("piano", 99, filter={"unlabelled": True})) == 15
    assert len(client.search("piano", 99, filter={"unlabelled": "piano"})) == 27
    assert client.similar(seed, filter={"min_duration": 13}) == []
    first, second = client.similar(seed, 2)
    assert client.similar(seed, 1, filter={"exclude": [first["id"]]}) == [second]
    assert "did you mean `artist`" in str(
        catch_refusal(client.similar, seed, filter={"artst": "x"})
    )
    without_query, with_query = (client.similar(seed, 29, query=query) for query in (None, "metal"))
    assert [get_style(track) for track in with_query].index("metal") < [
        get_style(track) for track in without_query
    ].index("metal")


def test_slow_requests_do_not_block_fast_requests(client, tmp_path):
    audio = write_audio(
        tmp_path / "long.wav", synthesize_track("piano", 5, 10).repeat(60), rate=22_050
    )
    with ThreadPoolExecutor(1) as pool:
        slow_request = pool.submit(client.similar, [audio] * 8)
        response_count = 0
        while not slow_request.done():
            response_count += bool(client.similar([1]))
    assert slow_request.result()
    assert response_count > 50
