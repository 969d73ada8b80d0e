"""The main workflows of the page, in Chromium and in Firefox."""

from contextlib import suppress
from pathlib import Path

import pytest

from support import get_ids, wait_until
from timbrel.common.escaping import format_m3u
from web_support import (
    MARKUP,
    TRANSCODED_FORMATS,
    evaluate_audio,
    get_button,
    get_link,
    get_rows,
    get_titles,
    search_and_play,
    wait_until_playing,
    wait_until_saved,
)

pytest_plugins = ["web_fixtures"]


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser_name(request):
    return request.param


def read_files(directory):
    for path in directory.iterdir():
        with suppress(FileNotFoundError):  # a browser renames a finished download
            yield path.read_bytes()


def test_markup_stays_text(page, expect):
    search_and_play(page, expect, "markup")
    expect(get_titles(page, "by-name")).to_have_text([MARKUP])
    expect(page.locator("#current-title")).to_have_text(MARKUP)
    expect(page.locator("#legend")).to_contain_text("<i>it</i>")
    get_link(page.locator("nav"), "Library").click()
    expect(page.locator("#skipped")).to_contain_text("<u>broken.mp3")
    page.keyboard.press("i")
    expect(page.locator("#details")).to_contain_text("<i>it</i>")
    assert page.locator("img[src=x], b b, u, i:not(.swatch)").count() == 0
    assert page.title() == f"{MARKUP} – {MARKUP} · Timbrel"


def test_search_play_and_save_by_keyboard(
    page, expect, web_daemon, download_directory, get_saved_playlists
):
    keyboard = page.keyboard
    keyboard.press("/")
    keyboard.type("tecno")
    expect(page.locator("#interpretation span")).to_have_text(["techno"])
    keyboard.press("Control+a")
    keyboard.type("techno -piano")
    results = web_daemon.client.search("techno -piano", 2)
    expect(get_titles(page, "by-sound").first).to_have_text(results[0]["title"])
    expect(get_titles(page, "by-name")).to_have_count(0)
    for key in ("ArrowDown", "a", "ArrowDown", "a", "Home", "m"):
        keyboard.press(key)
    (nearest,) = web_daemon.client.similar([results[0]["id"]], 1)
    expect(page.locator("#by-sound li:focus b")).to_have_text(nearest["title"])
    keyboard.press("3")
    keyboard.press("]")
    wait_until(lambda: get_saved_playlists() == {"Playlist": get_ids(results[::-1])})
    wait_until_saved(page)
    page.reload()
    expect(get_titles(page, "playlist-entries")).to_have_text(
        [track["title"] for track in results[::-1]]
    )
    page.locator("#download-m3u").press("Enter")
    wait_until(lambda: format_m3u(results[::-1]) in read_files(download_directory))
    page.locator("#extend").press("Enter")
    expect(get_titles(page, "playlist-entries")).to_have_count(12)
    expect(get_rows(page, "playlist-entries").last).to_be_in_viewport()
    for key in ("3", "Enter"):
        keyboard.press(key)
    wait_until_playing(page, expect, results[1]["title"])
    keyboard.press("Space")
    assert evaluate_audio(page, "audio.paused")


def test_back_and_reload_restore_the_route_and_position(page, expect, web_daemon, site):
    query_input = page.locator("#query")
    query_input.press_sequentially("lengthy")
    expect(get_titles(page, "by-name")).to_have_text(["lengthy.flac"])
    get_button(page.locator("#by-name"), "Play").click()
    wait_until_playing(page, expect, "lengthy.flac")
    page.locator("#seek").fill("40")
    get_button(page.locator("#by-name"), "More like this").click()
    get_button(page.locator("#tag-chips"), "metal").click()
    (top_result,) = web_daemon.client.similar([site.find_track("lengthy")["id"]], 1, query="metal")
    expect(get_titles(page, "by-sound").first).to_have_text(top_result["title"])

    page.reload()
    expect(page.locator("#seed")).to_contain_text("lengthy.flac")
    expect(query_input).to_have_value("metal")
    expect(get_titles(page, "by-sound").first).to_have_text(top_result["title"])
    page.locator("#play-toggle").click()
    wait_until_playing(page, expect, "lengthy.flac")
    assert evaluate_audio(page, "audio.currentTime") >= 40

    get_button(page, "Stop searching by this example").click()
    expect(query_input).to_have_value("lengthy")
    for text, seed_count in [("metal", 1), ("", 1), ("lengthy", 0), ("", 0)]:
        page.evaluate("history.back()")
        expect(query_input).to_have_value(text)
        expect(page.locator("#seed")).to_have_count(seed_count)
    assert page.url == f"{site.origin}/"
    assert not evaluate_audio(page, "audio.paused")


def test_transcoded_formats_play_and_seek(page, expect):
    for name in TRANSCODED_FORMATS:
        search_and_play(page, expect, Path(name).stem)
        wait_until_playing(page, expect, name)
        page.locator("#seek").fill("20")
        wait_until(lambda: evaluate_audio(page, "audio.currentTime > 20"))
        assert evaluate_audio(page, "audio.duration") == pytest.approx(30, abs=0.2)


def test_space_after_a_click_pauses(page, expect):
    search_and_play(page, expect, "lengthy")
    wait_until_playing(page, expect, "lengthy.flac")
    get_button(page.locator("footer"), "Mute").click()
    page.keyboard.press("Space")
    assert evaluate_audio(page, "[audio.paused, audio.volume]") == [True, 0]
    get_button(page.locator("#by-name"), "Play").click()
    for key in ("Tab", "Tab", "Space"):  # Space activates a button that Tab has focused
        page.keyboard.press(key)
    expect(page.locator("nav .count")).to_have_text("1")
    assert not evaluate_audio(page, "audio.paused")


def test_teaching_a_new_tag(page, expect, web_daemon, browser_name):
    def get_label_values():
        labels = web_daemon.client.request("export_labels")["labels"]
        return sorted(label["value"] for label in labels if label["tag"] == tag)

    tag = f"slow piano {browser_name}"
    page.keyboard.press("2")
    page.keyboard.type(tag.title())
    page.keyboard.press("Enter")
    expect(page.locator("#teach-title")).to_contain_text("Accept one track")
    page.fill("#teach-search", "chiptune-4")
    expect(get_titles(page, "suggestions")).to_have_text(["Chiptune No. 4"])
    get_button(page, "Yes").press("y")
    expect(page.locator("#answer-counts")).to_contain_text("1 accepted · 0 rejected · learned in")
    first = get_titles(page, "suggestions").first.inner_text()
    assert first in [f"Chiptune No. {number}" for number in "12356"]
    expect(page.locator("#legend button")).to_have_text([tag])
    page.keyboard.press("n")
    expect(page.locator("#answer-counts")).to_contain_text("1 rejected")
    assert first not in get_titles(page, "suggestions").all_inner_texts()
    wait_until(lambda: get_label_values() == [False, True])
    page.keyboard.press("u")
    expect(page.locator("#answer-counts")).to_contain_text("0 rejected")
    assert first in get_titles(page, "suggestions").all_inner_texts()
    wait_until(lambda: get_label_values() == [True])
    page.keyboard.press("u")
    wait_until(lambda: get_label_values() == [])
