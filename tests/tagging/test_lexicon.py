import graphlib
import tomllib
from collections import Counter

import pytest

from timbrel.formats.text_normalization import get_match_key
from timbrel.tagging.lexicon import DATA_DIRECTORY, parse_definition
from timbrel_plugins.features.descriptors import Descriptors
from timbrel_plugins.musicnn import MagnaTagATune, MillionSong

MUSICNN_TAGS = {*MillionSong.tags, *MagnaTagATune.tags}


def test_has_enough_distinct_entries_and_phrases(lexicon):
    definitions = {frozenset(parse_definition(e.definition)) for e in lexicon.entries.values()}
    assert len(definitions) >= 1500
    assert len(lexicon.phrases) >= 2500


def test_no_phrase_is_defined_twice_and_keys_agree_with_key_of(lexicon):
    phrases = [p for e in lexicon.entries.values() for p in (e.name, *e.synonyms, *e.aliases)]
    assert [key for key, count in Counter(map(get_match_key, phrases)).items() if count > 1] == []
    assert lexicon.phrases == {get_match_key(phrase): phrase for phrase in phrases}


def test_references_exist_and_have_no_cycles(lexicon):
    definitions = {f"latent:{name}": definition for name, definition in lexicon.latents.items()}
    definitions |= {entry.name: entry.definition for entry in lexicon.entries.values()}
    graph = {name: dict(parse_definition(definition)) for name, definition in definitions.items()}
    leaves = set(graphlib.TopologicalSorter(graph).static_order()) - graph.keys()
    measurements = [*(high for _, high in Descriptors.words), "tempo", "major"]
    expected = {f"musicnn:{tag}" for tag in MUSICNN_TAGS} | {f"measured:{m}" for m in measurements}
    assert {name for name in leaves if not name.startswith("yamnet:")} == expected


def test_metadata_names_existing_entries(lexicon):
    genres, eras = (
        tomllib.loads((DATA_DIRECTORY / name).read_text()) for name in ("genres.toml", "eras.toml")
    )
    entries = lexicon.entries.values()
    assert {entry.name for entry in entries if entry.is_suggestible} == set(genres["suggestible"])
    assert {entry.name for entry in entries if entry.years} == eras["years"].keys()
    assert lexicon.get_entry("nineties").years == (1990, 1999)


def test_every_musicnn_tag_is_an_entry_that_rests_on_it(lexicon):
    for tag in MUSICNN_TAGS:
        entry = lexicon.entries[get_match_key(tag)]
        weights = dict(parse_definition(entry.definition))
        assert weights[f"musicnn:{tag}"] == max(weights.values()), tag


def test_only_synonyms_count_as_the_same_tag(lexicon):
    assert get_match_key("Rap") in lexicon.get_entry(get_match_key("hip hop")).tag_keys
    assert get_match_key("R&B") in lexicon.get_entry("rnb").tag_keys
    assert lexicon.get_entry("freakbeat") is lexicon.get_entry("garagerock")
    assert "freakbeat" not in lexicon.get_entry("garagerock").tag_keys


@pytest.mark.parametrize(
    ("text", "name", "is_comparative"),
    [
        ("violins", "violin", False),
        ("symphonies", "symphony", False),
        ("reggaeish", "reggae", False),
        ("synthwavey", "synthwave", False),
        ("bagpipe", "bagpipes", False),
        ("calmer", "relaxing", True),
        ("happier", "happy", True),
        ("saddest", "sad", True),
        ("harder", "tough", True),
        ("summer", "summer", False),
    ],
)
def test_finds_word_forms(lexicon, text, name, is_comparative):
    match = lexicon.find_match(get_match_key(text))
    assert (match.entry.name, match.is_comparative) == (name, is_comparative)


@pytest.mark.parametrize("word", ["many", "number", "officer", "hardly", "housing", "flower", ""])
def test_unrelated_words_are_not_forms(lexicon, word):
    assert lexicon.find_match(word) is None


def test_marks_the_phrases_that_are_ordinary_words(lexicon):
    for text in ("house", "houses", "country", "soul", "garage", "trap", "swing"):
        assert lexicon.find_match(get_match_key(text)).is_ordinary_word, text
    for text in ("house music", "deep house", "jazz"):
        assert not lexicon.find_match(get_match_key(text)).is_ordinary_word, text
