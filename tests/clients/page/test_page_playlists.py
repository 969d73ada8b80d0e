"""Playlists on the page."""

import re
import shutil

import pytest

from support import wait_until, write_song
from web_support import (
    TRACK_COUNT,
    get_button,
    get_link,
    get_rows,
    get_titles,
    hold_requests,
    navigate_to,
    open_page,
    run_web_server,
)

pytest_plugins = ["web_fixtures"]


def fill_playlist(page, expect, words, count):
    """Add the `count` tracks that match `words` to the playlist, open it, and return the titles."""
    navigate_to(page, q=words, show="names")
    expect(get_titles(page, "by-name")).to_have_count(count)
    titles = get_titles(page, "by-name").all_inner_texts()
    get_rows(page, "by-name").first.focus()
    for _ in titles:
        page.keyboard.press("a")
        page.keyboard.press("ArrowDown")
    expect(page.locator("#toast")).to_contain_text(f"Added “{titles[-1]}”")
    get_link(page.locator("nav"), "Playlist").click()
    return titles


def submit_playlist_name(page, button_name, name):
    get_button(page, button_name).click()
    page.keyboard.type(f"{name}\n")


def test_every_destructive_step_can_be_undone_even_after_a_reload(page, expect):
    titles = fill_playlist(page, expect, "metal studies", 6)
    entry_titles, options = get_titles(page, "playlist-entries"), page.locator("#playlist option")
    get_button(get_rows(page, "playlist-entries").nth(1), "Remove").dblclick()
    remaining_titles = [titles[0], *titles[2:]]
    expect(entry_titles).to_have_text(remaining_titles)
    get_button(page, "Clear").click()
    expect(entry_titles).to_have_count(0)
    get_button(page.locator("#toast"), "Undo").click()
    expect(entry_titles).to_have_text(remaining_titles)
    submit_playlist_name(page, "Rename", "Loud <b>")
    expect(options).to_have_text(["Loud <b>"])
    submit_playlist_name(page, "New", "Quiet")
    expect(options).to_have_text(["Loud <b>", "Quiet"])
    submit_playlist_name(page, "Rename", "Loud <b>")
    expect(page.locator("#toast")).to_contain_text("There is already a playlist “Loud <b>”")
    get_button(page, "Cancel").click()
    page.get_by_role("combobox").select_option(label="Loud <b>")
    expect(entry_titles).to_have_text(remaining_titles)
    get_button(page, "Delete").click()
    expect(options).to_have_text(["Quiet"])

    page.reload()
    for names in (["Loud <b>", "Quiet"], ["Loud <b>"], ["Playlist"]):
        get_button(page.locator("#playlist"), "Undo").click()
        expect(options).to_have_text(names)
        expect(entry_titles).to_have_text(remaining_titles)
    page.keyboard.press("u")
    expect(entry_titles).to_have_text(titles)


def test_a_second_tab_and_a_restart_keep_the_playlist(
    browser, expect, web_daemon, get_saved_playlists
):
    with open_page(browser) as page:
        with run_web_server(web_daemon) as site:
            page.goto(site.address)
            titles = fill_playlist(page, expect, "techno generator 1", 2)
            second_page = page.context.new_page()
            second_page.goto(page.url)
            expect(get_titles(second_page, "playlist-entries")).to_have_text(titles)
            get_button(get_rows(page, "playlist-entries").first, "Remove").click()
            expect(page.locator("#toast")).to_contain_text("Removed")
            titles += fill_playlist(second_page, expect, "lengthy", 1)
            second_page.close()
            get_button(page.locator("#playlist"), "Undo").click()  # must keep the other tab's track
            expect(get_titles(page, "playlist-entries")).to_have_text(titles)
        expect(page.get_by_role("alert")).to_contain_text("has stopped")
        with run_web_server(web_daemon, ["--no-browser", "--port", site.port]) as restarted_site:
            page.context.new_page().goto(restarted_site.address)
            expect(page.locator("#summary")).to_contain_text(
                "tracks"
            )  # the old tab takes the new token
            expect(get_titles(page, "playlist-entries")).to_have_text(titles)


def test_quick_edits_are_all_saved_while_replies_are_slow(page, expect, site, get_saved_playlists):
    titles = fill_playlist(page, expect, "chiptune studies", 6)
    get_rows(page, "playlist-entries").first.focus()
    expected = [titles[index] for index in (3, 4, 2, 5)]
    with hold_requests(page, "edit_playlist"):
        for key in "xx]]":
            page.keyboard.press(key)
        page.evaluate("dispatchEvent(new Event('focus'))")  # must not restore the old list
        expect(page.locator("#slow-indicator")).to_be_visible()
        assert get_titles(page, "playlist-entries").all_inner_texts() == expected
    wait_until(
        lambda: (
            get_saved_playlists()
            == {"Playlist": [site.find_track(title)["id"] for title in expected]}
        )
    )
    page.route("**/api/edit_playlist", lambda route: route.abort(), times=1)
    page.keyboard.press("x")
    expect(page.locator("#toast")).to_contain_text("The change was not saved")
    expect(get_titles(page, "playlist-entries")).to_have_text(expected)


def test_playlists_are_shared_with_other_clients(
    page, expect, web_daemon, get_saved_playlists, tmp_path
):
    request, file = web_daemon.client.request, tmp_path / "car.m3u"
    request("save_playlist", name="Car", tracks=[1, 2, 1], output=str(file))
    request("save_playlist", name="Dinner", request={"query": "piano", "count": 3})
    navigate_to(page, view="playlist", name="car")
    get_button(get_rows(page, "playlist-entries").nth(2), "Remove").click()
    wait_until(lambda: get_saved_playlists()["Car"] == [1, 2])
    assert file.read_bytes().count(b"#EXTINF") == 2
    get_button(page, "Delete").click()
    expect(page.locator("#playlist option")).to_have_text(["Dinner"])
    get_button(page.locator("#toast"), "Undo").click()
    expect(page.locator("#playlist")).to_contain_text(f"It is written to {file}")
    page.get_by_role("combobox").select_option(label="Dinner")
    expect(get_titles(page, "playlist-entries")).to_have_count(3)
    expect(get_button(page, "Remove")).to_have_count(0)
    navigate_to(page, q="metal-1")
    expect(get_titles(page, "by-name")).to_have_count(1)
    get_button(page, "Add to the playlist").click()
    expect(page.locator("#toast")).to_contain_text("cannot be edited")
    get_link(page.locator("nav"), "Playlist").click()
    expect(get_titles(page, "playlist-entries")).to_have_count(3)
    submit_playlist_name(page, "Copy", "Supper")
    expect(get_button(page, "Remove")).to_have_count(3)
    submit_playlist_name(page, "Rename", "SUPPER")
    expect(page.locator("#playlist option")).to_have_text(["Car", "Dinner", "SUPPER"])
    assert get_saved_playlists()["SUPPER"] == get_saved_playlists()["Dinner"]
    page.get_by_role("combobox").select_option(label="Dinner")
    submit_playlist_name(page, "Rename", "Lunch")
    expect(page.locator("#playlist option")).to_have_text(["Car", "Lunch", "SUPPER"])
    assert request("playlists", name="Lunch")["playlists"][0]["request"]["query"] == "piano"


def test_two_quick_taps_remove_one_track(page, expect):
    titles = fill_playlist(page, expect, "ambient studies", 6)
    # Some browsers report `detail` 1 for both taps of a double tap.
    double_tap_script = """async () => {
        const presses = [0, 1].map(() => new PointerEvent("pointerdown", {pointerType: "touch"}));
        for (const press of presses) {
            const target = document.querySelector("#playlist-entries [aria-label=Remove]");
            target.dispatchEvent(press);
            target.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1}));
            await new Promise(requestAnimationFrame);
        }
    }"""
    expect(get_titles(page, "playlist-entries")).to_have_text(titles)
    page.evaluate(double_tap_script)
    assert get_titles(page, "playlist-entries").all_inner_texts() == titles[1:]


def test_a_download_reports_omitted_tracks_and_totals_have_hours(
    page, expect, web_daemon, extra_directory
):
    def override_durations(route):
        response = route.fetch()
        route.fulfill(
            response=response,
            body=re.sub(r'"duration":[0-9.]+', '"duration":1861', response.text()),
        )

    for index in range(2):
        write_song(extra_directory / f"brief {index}.flac", 1050 + index)
    web_daemon.wait_until_idle(indexed=TRACK_COUNT + 2)
    page.route("**/api/playlists", override_durations)
    titles = fill_playlist(page, expect, "brief", 2)
    expect(page.locator("#playlist-note")).to_have_text("2 tracks · 1:02:02")
    page.locator("#download-m3u").hover()
    page.mouse.down()  # defers reloading the list
    (extra_directory / titles[0]).unlink()
    wait_until(lambda: titles[0] not in web_daemon.get_tracks_by_name())
    page.mouse.up()
    expect(page.locator("#toast")).to_contain_text("leaves out 1 track")
    expect(page.locator("#playlist-entries .badge")).to_have_text(["missing"])
    expect(page.locator("#playlist-note")).to_have_text("1 track · 31:01")


def test_missing_entries_survive_edits_and_can_be_removed(
    page, expect, web_daemon, extra_directory, get_saved_playlists, tmp_path
):
    names = [f"entry {index}.flac" for index in range(4)]
    for index, name in enumerate(names):
        write_song(extra_directory / name, 1070 + index)
    web_daemon.wait_until_idle(indexed=TRACK_COUNT + 4)
    tracks = web_daemon.get_tracks_by_name()
    web_daemon.client.request(
        "save_playlist", name="Trip", tracks=[tracks[name]["id"] for name in names]
    )
    navigate_to(page, view="playlist", name="Trip")
    for name in names[1:3]:
        shutil.move(extra_directory / name, tmp_path)
    expect(page.locator("#playlist-entries .badge")).to_have_text(["missing"] * 2)
    expect(get_titles(page, "playlist-entries")).to_have_text(names)
    expect(get_button(get_rows(page, "playlist-entries").nth(1), "Play")).to_be_disabled()
    get_rows(page, "playlist-entries").first.focus()
    for key in "x", "u":
        page.keyboard.press(key)
    expect(get_titles(page, "playlist-entries")).to_have_text(names)
    get_button(get_rows(page, "playlist-entries").first, "Move later").click()
    expect(get_titles(page, "playlist-entries").first).to_have_text(names[1])
    get_button(get_rows(page, "playlist-entries").nth(2), "Remove").click()
    expect(page.locator("#toast")).to_contain_text(f"Removed “{names[2]}”")
    for name in names[1:3]:
        shutil.move(tmp_path / name, extra_directory)
    web_daemon.wait_until_idle(indexed=TRACK_COUNT + 4)
    expect(page.locator("#playlist-entries .badge")).to_have_count(0)
    expected = [names[1], names[0], names[3]]
    expect(get_titles(page, "playlist-entries")).to_have_text(expected)
    tracks = web_daemon.get_tracks_by_name()
    assert get_saved_playlists() == {"Trip": [tracks[name]["id"] for name in expected]}


@pytest.fixture
def second_page(page):
    second_page = page.context.new_page()
    yield second_page
    second_page.close()


def test_concurrent_edits_of_two_tabs_merge(page, second_page, expect, site, get_saved_playlists):
    titles = fill_playlist(page, expect, "metal studies", 6)
    second_page.goto(page.url)
    expect(get_titles(second_page, "playlist-entries")).to_have_text(titles)
    with hold_requests(page, "edit_playlist"), hold_requests(second_page, "edit_playlist"):
        get_button(get_rows(page, "playlist-entries").nth(0), "Remove").click()
        get_button(get_rows(second_page, "playlist-entries").nth(3), "Remove").click()
    expected = [titles[index] for index in (1, 2, 4, 5)]
    for current_page in (page, second_page):
        expect(get_titles(current_page, "playlist-entries")).to_have_text(expected)

    with hold_requests(page, "edit_playlist"):
        get_button(get_rows(page, "playlist-entries").first, "Move later").click()
        get_button(get_rows(page, "playlist-entries").last, "Remove").click()
        get_button(get_rows(second_page, "playlist-entries").first, "Remove").click()
        wait_until(lambda: len(get_saved_playlists()["Playlist"]) == 3)
    for current_page in (page, second_page):
        expect(get_titles(current_page, "playlist-entries")).to_have_text(expected[1:3])
    expect(page.locator("#toast")).to_contain_text("not saved. The playlist was changed")
    assert get_saved_playlists() == {
        "Playlist": [site.find_track(title)["id"] for title in expected[1:3]]
    }

    submit_playlist_name(second_page, "Rename", "Loud")
    expect(page.locator("#playlist option")).to_have_text(["Loud"])
    get_button(second_page, "Delete").click()
    expect(page.locator("#warnings")).to_contain_text("“Loud” no longer exists")
    expect(get_titles(page, "playlist-entries")).to_have_count(0)


def test_undo_keeps_tracks_that_another_client_added(page, expect, web_daemon, get_saved_playlists):
    fill_playlist(page, expect, "lengthy", 1)
    submit_playlist_name(page, "New", "Shared")
    expect(page.locator("#playlist option")).to_have_text(["Playlist", "Shared"])
    for name in ("Playlist", "Shared"):
        web_daemon.client.request("edit_playlist", name=name, edits=[{"insert": [1]}])
    get_button(page.locator("#playlist"), "Undo").click()
    expect(page.locator("#toast")).to_contain_text("The change was not undone")
    get_button(page.locator("#playlist"), "Undo").click()
    wait_until(lambda: get_saved_playlists() == {"Playlist": [1], "Shared": [1]})


def test_entries_can_be_edited_before_their_insertion_is_saved(
    page, expect, site, get_saved_playlists
):
    navigate_to(page, q="piano studies", show="names")
    expect(get_titles(page, "by-name")).to_have_count(6)
    titles = get_titles(page, "by-name").all_inner_texts()
    with hold_requests(page, "edit_playlist"):
        get_rows(page, "by-name").first.focus()
        for key in ["a", "ArrowDown"] * 3:
            page.keyboard.press(key)
        get_link(page.locator("nav"), "Playlist").click()
        get_rows(page, "playlist-entries").first.focus()
        for key in "x]":
            page.keyboard.press(key)
        expected = [titles[2], titles[1]]
        assert get_titles(page, "playlist-entries").all_inner_texts() == expected
    wait_until(
        lambda: (
            get_saved_playlists()
            == {"Playlist": [site.find_track(title)["id"] for title in expected]}
        )
    )


def test_the_queue_and_the_history_follow_a_renamed_playlist(page, expect, get_saved_playlists):
    titles = fill_playlist(page, expect, "ambient studies", 6)
    get_titles(page, "playlist-entries").first.click()
    page.keyboard.press("Space")
    for view in ("Tags", "Playlist"):
        get_link(page.locator("nav"), view).click()
    submit_playlist_name(page, "Rename", "Calm")
    expect(page.locator("#playlist option")).to_have_text(["Calm"])
    get_button(get_rows(page, "playlist-entries").nth(1), "Remove").click()
    get_button(page, "Next track").click()
    expect(page.locator("#current-title")).to_have_text(titles[2])
    page.go_back()
    page.go_back()
    expect(page.locator("#playlist option")).to_have_text(["Calm"])
    expect(get_titles(page, "playlist-entries")).to_have_count(5)
    assert list(get_saved_playlists()) == ["Calm"]


def test_a_warning_of_a_write_is_shown_beside_its_notice(page, expect, web_daemon, tmp_path):
    (directory := tmp_path / "car").mkdir()
    output = str(directory / "car.m3u")
    web_daemon.client.request("save_playlist", name="Car", tracks=[1, 2], output=output)
    navigate_to(page, view="playlist", name="Car")
    shutil.rmtree(directory)
    directory.touch()
    get_button(get_rows(page, "playlist-entries").first, "Remove").click()
    expect(page.locator("#warnings")).to_contain_text("car")
    expect(page.locator("#toast")).to_contain_text("Removed")
    get_button(page, "Dismiss").click()
    expect(page.locator("#warnings")).to_be_hidden()
