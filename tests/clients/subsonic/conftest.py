import pytest

from .stand_in import StandInServer
from .support import get_titles, run_bridge


@pytest.fixture(scope="module")
def tracks_by_title(shared_daemon):
    return {track["title"]: track for track in shared_daemon.client.tracks()}


@pytest.fixture(scope="module")
def ranking(shared_daemon, tracks_by_title):
    """The titles of all other tracks, by their similarity to the seed."""
    return get_titles(shared_daemon.client.similar([tracks_by_title["Piano No. 1"]["id"]], 99))


@pytest.fixture
def server(tracks_by_title):
    with StandInServer(tracks_by_title.values()) as stand_in:
        yield stand_in


@pytest.fixture
def bridge(server, shared_daemon):
    with run_bridge(server.url, shared_daemon) as client:
        yield client
