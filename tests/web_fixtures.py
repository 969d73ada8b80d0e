"""A real daemon, a real `timbrel web` and real browsers, as a pytest plugin."""

import os
import shutil

import numpy as np
import pytest

from support import Daemon, get_ids, write_song
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, write_audio
from web_support import (
    MARKUP,
    TRACK_COUNT,
    TRANSCODED_FORMATS,
    encode_png,
    open_page,
    run_web_server,
    wait_until_saved,
)

CUE_SHEET = """FILE "set.flac" WAVE
TRACK 01 AUDIO
TITLE "Opener"
INDEX 01 00:00:00
TRACK 02 AUDIO
TITLE "Interlude"
INDEX 01 00:06:00
TRACK 03 AUDIO
TITLE "Closer"
INDEX 01 00:12:00
"""
EXECUTABLES_BY_BROWSER = {
    # The headless shell is preferred, because it is much faster.
    "chromium": ("chromium-headless-shell", "chromium", "chromium-browser"),
    "firefox": ("firefox-esr", "firefox"),
}


@pytest.fixture(scope="session")
def analyzed_daemon(library_directory, tmp_path_factory):
    """A stopped daemon that has analyzed the standard library and some edge-case files."""
    directory = tmp_path_factory.mktemp("odd").resolve()
    write_song(
        directory / "markup.flac",
        1002,
        tags={"title": MARKUP, "artist": MARKUP, "genre": "<i>it</i>"},
    )
    write_song(directory / "plain.flac", 1003).rename(
        directory / os.fsdecode(b"caf\xe9\nlatin.flac")
    )
    for index, (name, codec) in enumerate(TRANSCODED_FORMATS.items()):
        write_song(directory / "foreign" / name, 1010 + index, seconds=30, codec=codec)
    (directory / "foreign/cover.png").write_bytes(encode_png(0))
    write_song(directory / "set.flac", 1005, seconds=18)
    (directory / "set.cue").write_text(CUE_SHEET)
    (directory / "<u>broken.mp3").write_bytes(b"not audio")
    write_audio(
        directory / "hiss.flac", np.random.default_rng(0).normal(0, 0.1, 10 * SYNTHESIS_RATE)
    )
    write_song(
        directory / "lengthy.flac", 1006, seconds=100, tags={"bpm": "313", "initialkey": "F#m"}
    )
    with Daemon(library_directory, directory) as daemon:
        daemon.start().wait_until_idle(indexed=TRACK_COUNT, skipped=1)
        daemon.client.set_kind(directory / "hiss.flac", "noise")
        daemon.wait_until_idle()
        daemon.stop()
        yield daemon


@pytest.fixture(scope="module")
def web_daemon(analyzed_daemon):
    """An idle daemon on a copy of the state of `analyzed_daemon`."""
    with Daemon(*analyzed_daemon.music_directories) as daemon:
        shutil.copytree(analyzed_daemon.state, daemon.state)
        daemon.start().wait_until_idle(indexed=TRACK_COUNT, skipped=1)
        yield daemon


@pytest.fixture(scope="module")
def site(web_daemon):
    with run_web_server(web_daemon) as site:
        yield site


@pytest.fixture
def extra_directory(web_daemon):
    """A directory in the library, which is deleted after the test."""
    (directory := web_daemon.music_directories[1] / "extra").mkdir()
    yield directory
    shutil.rmtree(directory)
    web_daemon.client.request("resume")
    web_daemon.wait_for_status(indexed=TRACK_COUNT, pending=0, skipped=1)


@pytest.fixture
def get_saved_playlists(web_daemon):
    """A function that returns track IDs by playlist name. Playlists are deleted after the test."""

    def get_track_ids_by_name():
        names = [
            playlist["name"] for playlist in web_daemon.client.request("playlists")["playlists"]
        ]
        playlists = (
            web_daemon.client.request("playlists", name=name)["playlists"][0] for name in names
        )
        return {playlist["name"]: get_ids(playlist["tracks"]) for playlist in playlists}

    yield get_track_ids_by_name
    for name in get_track_ids_by_name():
        web_daemon.client.request("delete_playlist", name=name)


@pytest.fixture(scope="module")
def playwright():
    """The Playwright API. Its event loop would interfere with the tests of other modules."""
    return pytest.importorskip("playwright.sync_api", reason="playwright is missing")


@pytest.fixture(scope="module")
def expect(playwright):
    playwright.expect.set_options(timeout=30_000)
    return playwright.expect


@pytest.fixture(scope="module")
def browser_name():
    return "chromium"


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory, browser_name):
    return tmp_path_factory.mktemp(f"{browser_name}-downloads")


@pytest.fixture(scope="module")
def browser(playwright, browser_name, download_directory):
    if not (
        executable := next(
            filter(None, map(shutil.which, EXECUTABLES_BY_BROWSER[browser_name])), None
        )
    ):
        pytest.skip(f"{browser_name} is missing")
    with playwright.sync_playwright() as driver:
        options = {"executable_path": executable, "downloads_path": download_directory}
        if browser_name == "firefox":  # this channel drives a stock Firefox, through WebDriver BiDi
            prefs = {"browser.download.alwaysOpenPanel": False}  # it would take the focus
            browser = driver.firefox.launch(
                channel="moz-firefox", firefox_user_prefs=prefs, **options
            )
        else:
            browser = driver.chromium.launch(args=["--disable-gpu"], **options)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def shared_page(browser):
    """One page for a module, since opening one takes longer than most tests."""
    with open_page(browser, viewport={"width": 1000, "height": 600}) as page:
        yield page


@pytest.fixture
def page(shared_page, web_daemon, site, expect, get_saved_playlists):
    web_daemon.wait_until_idle()  # the previous test's changes could still alter a ranking
    shared_page.goto(site.address)
    expect(shared_page.locator("#summary")).to_contain_text(f"{TRACK_COUNT} tracks")
    yield shared_page
    wait_until_saved(shared_page)
    shared_page.unroute_all(behavior="ignoreErrors")  # a request may still be pending
    shared_page.goto(f"{site.origin}/static/none")  # the page writes to storage on unload
    shared_page.evaluate("sessionStorage.clear(), localStorage.clear()")
