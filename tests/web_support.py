"""A `timbrel web` process, and helpers that operate its page. The fixtures are in web_fixtures."""

import http.client
import json
import subprocess
from contextlib import closing, contextmanager
from importlib.util import find_spec
from urllib.parse import urlencode, urlsplit

import av
import numpy as np
import pytest

from support import BIN, wait_until

TRACK_COUNT = 41
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
TRANSCODED_FORMATS = {"alac.m4a": "alac", "apple.aiff": None, "pack.wv": None, "windows.wma": None}
"""Formats that browsers do not play, with their codecs."""


def encode_png(gray_level):
    """Return a PNG image of 8 by 8 pixels of `gray_level`."""
    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = 8, 8, "rgb24"
    frame = av.VideoFrame.from_ndarray(np.full((8, 8, 3), gray_level, np.uint8), "rgb24")
    return b"".join(map(bytes, codec.encode(frame) + codec.encode(None)))


class Site:
    """A running `timbrel web`."""

    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().strip()
        assert self.address, process.stderr.read()
        self.origin, self.token = self.address.split("/#")
        self.port = urlsplit(self.origin).port
        self.auth_headers = {"Authorization": f"Bearer {self.token}"}

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def send_request(self, method, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response

    def post(self, operation, fields, **headers):
        return self.send_request(
            "POST", f"/api/{operation}", json.dumps(fields), self.auth_headers | headers
        )

    def find_track(self, words, **fields):
        return json.loads(self.post("tracks", {"words": words, **fields}).body)["tracks"][0]


@contextmanager
def run_web_server(daemon, options=("--no-browser", "--port", "0"), **popen_options):
    if not find_spec("aiohttp"):
        pytest.skip("aiohttp is missing: pip install '.[web]'")
    command = [BIN / "timbrel", "--endpoint", daemon.endpoint, "web", *map(str, options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **popen_options) as process:
        try:
            yield Site(process)
        finally:
            process.terminate()
        assert process.communicate(timeout=30)[1].splitlines()[1:] == []


@contextmanager
def open_page(browser, **options):
    """Yield a blank page, on which a script error or a CSP violation fails the test."""
    with browser.new_context(**options) as context:
        # Unless it is muted, Firefox refuses to play on a machine that has no sound card.
        context.add_init_script("addEventListener('loadstart', e => e.target.muted = true, true)")
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console",
            lambda message: "Content Security" in message.text and errors.append(message.text),
        )
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        assert not errors, errors


def navigate_to(page, **route):
    """Navigate to `route` through the history API, which is faster than a page load."""
    script = "href => (history.pushState(null, '', href), dispatchEvent(new Event('popstate')))"
    page.evaluate(script, f"/?{urlencode(route)}")


def wait_until_saved(page):
    """Wait until `page` has no pending writes. Firefox reports an aborted request as an error."""
    wait_until(
        lambda: page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    )


@contextmanager
def hold_requests(page, operation):
    """Delay the requests of `page` for `operation` until the block ends."""
    pending_routes, is_holding = [], True
    page.route(
        f"**/api/{operation}",
        lambda route: pending_routes.append(route) if is_holding else route.continue_(),
    )
    try:
        yield pending_routes
    finally:
        is_holding = False
        for route in pending_routes:
            route.continue_()
        page.unroute(f"**/api/{operation}")


def get_titles(page, list_id):
    return page.locator(f'#{list_id}[aria-busy="false"] .names b')


def get_rows(page, list_id):
    return page.locator(f'#{list_id}[aria-busy="false"] li')


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_link(scope, name):
    return scope.get_by_role("link", name=name)


def evaluate_audio(page, expression):
    return page.locator("audio").evaluate(f"audio => {expression}")


def wait_until_playing(page, expect, title):
    """Wait until the audio of the track with `title` is playing."""
    expect(page.locator("#current-title")).to_have_text(title)
    wait_until(
        lambda: evaluate_audio(
            page, "!audio.paused && audio.played.length && audio.currentTime > 0"
        )
    )


def finish_track(page):
    evaluate_audio(page, "audio.currentTime = audio.duration - 0.05")


def search_and_play(page, expect, words):
    page.fill("#query", words)
    expect(get_titles(page, "by-name")).to_have_count(1)
    get_button(page.locator("#by-name"), "Play").click()
