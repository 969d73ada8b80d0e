import pytest

from timbrel.tagging.lexicon import load_lexicon


@pytest.fixture(scope="session")
def lexicon():
    return load_lexicon()


@pytest.fixture(scope="session")
def score_names(lexicon):
    """Every base score that the lexicon refers to."""
    return sorted(lexicon.score_names)
