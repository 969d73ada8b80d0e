"""The page's player and its queue."""

from support import wait_until, write_song
from web_support import (
    TRACK_COUNT,
    evaluate_audio,
    finish_track,
    get_button,
    get_link,
    get_rows,
    get_titles,
    navigate_to,
    search_and_play,
    wait_until_playing,
)

pytest_plugins = ["web_fixtures"]

CAPTURE_MEDIA_KEYS_SCRIPT = """
    const setHandler = navigator.mediaSession.setActionHandler.bind(navigator.mediaSession);
    window.mediaKeys = {};
    navigator.mediaSession.setActionHandler = (name, handler) =>
        setHandler(name, mediaKeys[name] = handler);
"""


def play_long_tracks(page, expect):
    """Play a list of long tracks from its start, and return their titles."""
    titles = ["lengthy.flac", "apple.aiff", "pack.wv"]
    for title in titles:
        page.fill("#query", title.partition(".")[0])
        expect(get_titles(page, "by-name")).to_have_text([title])
        get_button(page.locator("#by-name"), "Add to the playlist").click()
    get_link(page.locator("nav"), "Playlist").click()
    get_titles(page, "playlist-entries").first.click()
    wait_until_playing(page, expect, titles[0])
    return titles


def test_the_queue_is_independent_of_the_displayed_list(page, expect):
    navigate_to(page, q="metal studies", show="names")
    expect(get_titles(page, "by-name")).to_have_count(6)
    titles = get_titles(page, "by-name").all_inner_texts()
    get_titles(page, "by-name").first.click()
    wait_until_playing(page, expect, titles[0])
    get_button(page.locator("footer"), "More like this").click()
    expect(page.locator("#seed")).to_be_visible()
    finish_track(page)
    wait_until_playing(page, expect, titles[1])
    page.keyboard.press("Space")
    page.keyboard.press("q")
    expect(get_titles(page, "queue-tracks")).to_have_text(titles)
    get_button(get_rows(page, "queue-tracks").nth(2), "Remove").click()
    get_button(get_rows(page, "queue-tracks").last, "Details").click()
    get_button(page, "Play next").click()
    get_button(page, "Close").click()
    expect(get_titles(page, "queue-tracks")).to_have_text([*titles[:2], titles[5], *titles[3:]])


def test_a_playlist_continues_after_its_playing_track_is_removed(page, expect):
    first, second, third = play_long_tracks(page, expect)
    get_button(page, "Next track").click()
    wait_until_playing(page, expect, second)
    get_button(get_rows(page, "playlist-entries").nth(1), "Remove").click()
    expect(get_titles(page, "playlist-entries")).to_have_text([first, third])
    expect(page.locator("#current-title")).to_have_text(second)
    get_button(page, "Next track").click()
    wait_until_playing(page, expect, third)
    expect(get_button(page, "Next track")).to_be_disabled()
    get_button(page, "Continue").click()
    expect(get_button(page, "Next track")).to_be_enabled()


def test_media_keys_previous_and_volume(page, expect):
    page.add_init_script(CAPTURE_MEDIA_KEYS_SCRIPT)
    page.reload()
    first, second, _ = play_long_tracks(page, expect)
    page.evaluate("mediaKeys.nexttrack()")
    wait_until_playing(page, expect, second)
    assert page.evaluate("navigator.mediaSession.metadata.title") == second
    assert page.title() == f"{second} · Timbrel"
    expect(page.locator("footer img")).to_have_js_property("naturalWidth", 8)
    page.evaluate("mediaKeys.seekto({seekTime: 15}), mediaKeys.pause()")
    expect(page.locator("#elapsed")).to_have_text("0:15")
    get_button(page, "Previous track").click()
    expect(page.locator("#elapsed")).to_have_text("0:00")
    expect(page.locator("#current-title")).to_have_text(second)
    page.evaluate("mediaKeys.previoustrack()")
    wait_until_playing(page, expect, first)
    page.get_by_label("Volume").fill("0.25")
    page.reload()
    expect(page.locator("#current-title")).to_have_text(first)
    assert evaluate_audio(page, "[audio.volume, audio.paused]") == [0.25, True]


def test_dragging_past_the_end_advances_by_one_track(page, expect):
    first, second, _ = play_long_tracks(page, expect)
    box = page.locator("#seek").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 12)
    page.mouse.down()
    for x in (30, -20, 30, -20, 30):
        page.mouse.move(box["x"] + box["width"] + x, box["y"] + 12, steps=3)
    expect(page.locator("#current-title")).to_have_text(first)
    page.mouse.up()
    wait_until_playing(page, expect, second)
    assert evaluate_audio(page, "audio.currentTime") < 25


def test_a_double_click_only_plays(page, expect):
    page.fill("#query", "lengthy")
    expect(get_titles(page, "by-name")).to_have_count(1)
    for target in (get_titles(page, "by-name"), get_button(page.locator("#by-name"), "Play")):
        target.dblclick()
        wait_until_playing(page, expect, "lengthy.flac")
        page.keyboard.press("Space")


def test_a_cue_track_plays_only_its_segment(page, expect):
    search_and_play(page, expect, "interlude")
    wait_until_playing(page, expect, "Interlude")
    assert evaluate_audio(page, "audio.duration") == 6
    finish_track(page)
    wait_until(lambda: evaluate_audio(page, "audio.paused"))
    page.locator("#play-toggle").click()
    wait_until(lambda: evaluate_audio(page, "!audio.paused && audio.currentTime < 5"))


def test_tracks_that_fail_are_marked_and_skipped(page, expect, web_daemon, extra_directory):
    for index in range(4):
        write_song(extra_directory / f"numbered {index}.flac", 1030 + index, seconds=20)
    web_daemon.wait_for_status(indexed=TRACK_COUNT + 4)
    navigate_to(page, q="numbered")
    expect(get_titles(page, "by-name")).to_have_count(4)
    titles = get_titles(page, "by-name").all_inner_texts()
    get_titles(page, "by-name").first.click()
    wait_until_playing(page, expect, titles[0])
    page.keyboard.press("q")
    original_bytes = (extra_directory / titles[2]).read_bytes()
    (extra_directory / titles[1]).unlink()
    (extra_directory / titles[2]).write_bytes(b"no longer audio")
    finish_track(page)
    wait_until_playing(page, expect, titles[3])
    expect(get_rows(page, "queue-tracks").filter(has_text="cannot play").locator("b")).to_have_text(
        titles[1:3]
    )
    expect(page.locator("#toast")).to_contain_text(f"Cannot play “{titles[2]}”")
    page.keyboard.press("Space")
    evaluate_audio(page, "audio.currentTime = 0")
    expect(page.locator("#elapsed")).to_have_text("0:00")
    page.keyboard.press(",")
    wait_until_playing(page, expect, titles[0])

    (extra_directory / titles[2]).write_bytes(original_bytes)
    wait_until(lambda: web_daemon.get_tracks_by_name().get(titles[2], {}).get("state") == "indexed")
    get_titles(page, "queue-tracks").nth(2).click()
    wait_until_playing(page, expect, titles[2])
    expect(get_rows(page, "queue-tracks").filter(has_text="cannot play")).to_have_count(1)
