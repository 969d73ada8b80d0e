import numpy as np
import pytest

from timbrel.formats.text_normalization import get_match_key
from timbrel.tagging.linear_scorer import LOGIT_STEPS, fit_scorer
from timbrel.tagging.score_weights import WeightResolver

MEASUREMENTS = {
    "fast": (1.5, 0.3),
    "loud": (-14, 4),
    "bright": (0.25, 0.06),
    "percussive": (-0.8, 0.3),
    "tempo": (120, 25),
    "major": (0.5, 0.5),
}
STYLES = {
    "punk": {"punk": 0.5, "rock": 0, "fast": -0.5, "intense": -1.5, "drums": -1},
    "jazz": {"jazz": 1.5, "saxophone": -1, "piano": -1},
    "classical": {"classical": 1.5, "strings": 0, "violin": 0},
    "ambient": {"ambient": 0.5, "new age": -0.5, "gentle": -1, "slow": -0.5},
}
"""The log-odds of each style's tags, in both networks. All other tags are near -6."""


@pytest.fixture
def create_resolver(lexicon, score_names):
    def create_phrase_resolver(*networks):
        prefixes = ("measured:", *networks)
        resolver = WeightResolver(lexicon, [n for n in score_names if n.startswith(prefixes)])
        return lambda phrase: resolver.resolve_entry(lexicon.get_entry(get_match_key(phrase)))

    return create_phrase_resolver


@pytest.fixture
def score_library(lexicon, score_names):
    """Return a function from a phrase and track counts by style to its scorer and probabilities."""

    def score_phrase(phrase, **track_counts):
        rng = np.random.default_rng(0)
        styles = [STYLES[style] for style, count in track_counts.items() for _ in range(count)]
        weights = WeightResolver(lexicon, score_names).resolve_entry(lexicon.get_entry(phrase))
        columns = []
        for source, tag in (name.split(":") for name in weights.score_names):
            if source == "measured":
                columns.append(rng.normal(*MEASUREMENTS[tag], len(styles)))
            else:
                log_odds = rng.normal([style.get(tag, -6) for style in styles], 0.5)
                columns.append(np.rint(LOGIT_STEPS * log_odds))
        values = np.column_stack(columns)
        scorer = fit_scorer(weights, values)
        return scorer, 1 / (1 + np.exp(-scorer.compute_log_odds(values)))

    return score_phrase


@pytest.mark.parametrize("networks", [("musicnn", "yamnet"), ("musicnn",), ("yamnet",)])
def test_every_entry_resolves_with_any_network(lexicon, create_resolver, networks):
    resolve = create_resolver(*networks)
    assert [entry.name for entry in lexicon.entries.values() if not resolve(entry.name)] == []


def test_absolute_entries_have_evidence_with_both_networks(lexicon, create_resolver):
    resolve = create_resolver("musicnn", "yamnet")
    for entry in lexicon.entries.values():
        weights = resolve(entry.name)
        assert weights.is_absolute == (entry.facet in ("genre", "instrument", "voice")), entry
        assert not weights.is_approximate, entry


def test_measurements_alone_resolve_moods_but_no_genres(lexicon, create_resolver):
    resolve = create_resolver()
    facets = {entry.facet for entry in lexicon.entries.values() if resolve(entry.name)}
    assert facets == {"mood", "occasion", "texture"}
    for phrase in ("saxophone", "christmas", "jazzy", "st patrick's day", "weird"):
        assert resolve(phrase) is None, phrase
    for phrase in ("workout", "party", "heavy", "upbeat", "energetic", "driving", "groovy"):
        assert resolve(phrase), phrase
    for phrase in ("relaxing", "dinner", "study", "sleep", "romantic", "dreamy", "meditation"):
        weights = resolve(phrase)
        assert weights.weights[weights.score_names.index("measured:bright")] < 0, phrase


def test_an_entry_without_its_network_is_approximate(create_resolver):
    resolve = create_resolver("musicnn")
    assert resolve("saxophone").is_approximate
    assert "musicnn:jazz" in resolve("saxophone").score_names
    assert not resolve("piano").is_approximate


def test_combines_weights_with_signs(lexicon):
    resolver = WeightResolver(lexicon, ["other:a", "other:b"])
    first, second = resolver.resolve_score("other:a"), resolver.resolve_score("other:b")
    combined = resolver.combine_weights([(first, 2), (second, -1)])
    assert combined.weights[0] == pytest.approx(-2 * combined.weights[1])
    assert combined.evidence == first.evidence
    assert resolver.combine_weights([(first, -2), (second, 1)]).evidence == ()
    assert resolver.combine_weights([(first, 1), (first, -1)]) is None
    assert resolver.combine_weights([]) is None


@pytest.mark.parametrize("phrase", ["classical", "baroque", "meditation"])
@pytest.mark.parametrize("track_count", [15, 500])
def test_scores_are_low_in_a_library_without_the_phrase(score_library, phrase, track_count):
    scorer, probabilities = score_library(phrase, punk=track_count, jazz=track_count)
    assert scorer.is_weak
    assert probabilities.max() < 0.2


@pytest.mark.parametrize(("phrase", "style"), [("classical",) * 2, ("meditation", "ambient")])
@pytest.mark.parametrize("other_count", [27, 1500])
def test_a_few_matching_tracks_score_highly(score_library, phrase, style, other_count):
    scorer, probabilities = score_library(phrase, **{style: 3}, punk=other_count)
    assert not scorer.is_weak
    assert probabilities[:3].min() > max(0.7, probabilities[3:].max())


def test_all_tracks_match_in_a_library_of_that_genre(score_library):
    scorer, probabilities = score_library("jazz", jazz=30)
    assert scorer.match_share > 0.9
    assert probabilities.min() > 0.5


def test_log_odds_are_linear_and_unknown_values_count_as_the_mean(lexicon):
    weights = WeightResolver(lexicon, ["measured:tempo"]).resolve_score("measured:tempo")
    scorer = fit_scorer(weights, np.array([[80], [np.nan], [160]]))
    slow, unknown, middle, fast = scorer.compute_log_odds(np.array([[80], [np.nan], [120], [160]]))
    assert slow < middle
    assert unknown == pytest.approx(middle, abs=1e-4)
    assert fast - middle == pytest.approx(middle - slow, abs=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("phrase", ["jazz", "happy", "minor"])
@pytest.mark.parametrize(("row_count", "value"), [(0, 0), (1, 0), (5, -128), (5, np.nan)])
def test_degenerate_samples_give_finite_log_odds(create_resolver, phrase, row_count, value):
    weights = create_resolver("musicnn", "yamnet")(phrase)
    scorer = fit_scorer(weights, np.full((row_count, len(weights.columns)), value))
    assert np.isfinite(scorer.compute_log_odds(np.ones((2, len(weights.columns)), np.int8))).all()
