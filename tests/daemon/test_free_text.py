"""Free-text queries through the socket, on a library with tags and no pretrained model."""

from pathlib import Path

import pytest

from support import Daemon, write_song
from timbrel_client import RefusedError

TRACK_TAGS = [
    {"artist": "Roru Vesk", "title": "Glass Harbour", "date": "1994", "genre": "Rap"},
    {"artist": "Roru Vesk", "title": "Ninth Orchard", "date": "2012", "genre": "Rap"},
    {"artist": "The Quillons", "title": "Tin Meridian", "date": "1995", "genre": "Rock"},
    {"artist": "The Quillons", "title": "Low Ferry", "date": "1979", "genre": "Rock; Metal"},
    {"artist": "Ensemble Oru", "title": "Partita", "genre": "Jazz", "composer": "Anke Tavolu"},
]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    directory = tmp_path_factory.mktemp("music").resolve()
    for seed, tags in enumerate(TRACK_TAGS):
        write_song(directory / f"{seed}.flac", seed, tags=tags)
    with Daemon(directory) as running:
        running.config = '[words]\nnineties-rap = "rap from the 90s"'
        running.start().wait_until_idle(indexed=len(TRACK_TAGS))
        yield running


def search_numbers(daemon, query, **fields):
    tracks = daemon.client.request("search", query=query, **fields)["tracks"]
    return [int(Path(track["path"]).stem) for track in tracks]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("90s rap", {0}),
        ("nineties-rap", {0}),
        ("hip hop", {0, 1}),
        ("rock or jazz", {2, 3, 4}),
        ("rock but not metal", {2}),
        ("metl", {3}),
    ],
)
def test_the_first_results(daemon, query, expected):
    assert set(search_numbers(daemon, query)[: len(expected)]) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("songs by Roru Vesk", {0, 1}),
        ("Quillons", {2, 3}),
        ("Roru Vesk and The Quillons", {0, 1, 2, 3}),
        ("Glass Harbour", {0}),
        ("Tavolu", {4}),
        ("The Quillons from 1979", {3}),
        ("1990-1999", {0, 2}),
        ("like Roru Vesk", {2, 3, 4}),
        ("like Roru Vesk but not metal", {2, 4}),
        ("longer than 2 minutes", set()),
    ],
)
def test_names_and_facts_select_tracks(daemon, query, expected):
    assert set(search_numbers(daemon, query)) == expected


def test_the_interpretation_locates_each_phrase_and_unknown_words_are_not_fatal(daemon):
    query = "🎵 some rock without metal, zxqv"
    result = daemon.client.request("search", query=query)
    phrases = result["interpretation"]
    assert [(p["type"], p["name"], p["negated"]) for p in phrases] == [
        ("ignored", "🎵", False),
        ("tag", "rock", False),
        ("tag", "metal", True),
        ("ignored", "zxqv", False),
    ]
    assert [query[p["start"] : p["stop"]] for p in phrases] == [
        "🎵",
        "rock",
        "without metal",
        "zxqv",
    ]
    assert {warning["code"] for warning in result["warnings"]} == {"ignored_words"}


@pytest.mark.parametrize(
    ("query", "code"),
    [("zxqv", "unknown_tag"), ('rock "zxqv"', "unknown_tag"), ("rock " * 401, "bad_request")],
    ids=["nothing understood", "quoted", "too long"],
)
def test_refusals(daemon, query, code):
    with pytest.raises(RefusedError) as error:
        daemon.client.search(query)
    assert error.value.code == code


def test_an_exclusion_covers_synonyms_and_unlike_needs_no_seed(daemon):
    assert set(search_numbers(daemon, "fast", filter={"not_tag": "hip hop"})) == {2, 3, 4}
    assert set(search_numbers(daemon, "fast", unlike=[{"artist": "Roru Vesk"}])) == {2, 3, 4}


def test_reload_names_a_definition_that_does_not_resolve(daemon):
    config_file = daemon.home / "config.toml"
    config_file.write_text(config_file.read_text() + '\ncooking = "rock, zxqv"')
    with pytest.raises(RefusedError, match=r"`cooking`.*`zxqv`"):
        daemon.client.request("reload")
    assert search_numbers(daemon, "nineties-rap")[0] == 0
