"""Searching on the page: by words, by filters, by a path, and in long lists."""

import json
import shutil

from support import wait_until, write_song
from web_support import (
    TRACK_COUNT,
    get_button,
    get_link,
    get_rows,
    get_titles,
    hold_requests,
    navigate_to,
)

pytest_plugins = ["web_fixtures"]


def get_track_titles(tracks):
    return [track["title"] or track["path"].rpartition("/")[2] for track in tracks]


def test_a_chip_changes_only_one_term(page, expect):
    for typed_text, chip, expected_query in [
        ("piano -metl", "metal", "piano -metal"),
        ("tecno slow", "techno", "techno slow"),
        ("slow, chi", "chiptune", "slow, chiptune"),
        ("slow piano", "loud", "slow piano, loud"),
    ]:
        page.fill("#query", typed_text)
        expect(page.locator("#search .tracks")).to_have_attribute("aria-busy", "false")
        get_button(page.locator("#tag-chips"), chip).click()
        expect(page.locator("#query")).to_have_value(expected_query)


def test_the_interpretation_can_be_edited(page, expect):
    chips = page.locator("#interpretation")
    for query, button_name, expected_query, expected_labels in [
        ("slow -metal piano", "Remove metal", "slow, piano", ["slow", "piano"]),
        ("🎹🎹 slow, metal, piano", "Exclude metal", "🎹🎹 slow, -metal, piano", None),
        ("slow, no metal or piano", "Remove metal", "slow, -piano", ["slow", "not piano"]),
        ("no metal or piano", "Include metal", "metal, -piano", ["metal", "not piano"]),
        ("metal or piano or techno", "Remove piano", "metal or techno", ["metal", "or techno"]),
        (
            "slow, like Piano Generator 1",
            "Exclude Piano Generator 1",
            "slow, unlike Piano Generator 1",
            ["slow", "not like Piano Generator 1 (artist)"],
        ),
        (
            "Piano Generator 1 slow",
            "Exclude Piano Generator 1",
            "not by Piano Generator 1, slow",
            ["not Piano Generator 1 (artist)", "slow"],
        ),
        ("slow 1990s", "Exclude 1990–1999", "slow, -1990s", ["slow", "not 1990–1999"]),
    ]:
        page.fill("#query", query)
        get_button(chips, button_name).click()
        expect(page.locator("#query")).to_have_value(expected_query)
        if expected_labels:
            expect(chips.locator("span")).to_have_text(expected_labels)


def test_a_long_query_is_answered(page, expect):
    page.fill("#query", "please " * 280 + "piano")
    expect(page.locator("#interpretation span")).to_have_text(["piano"])
    expect(get_titles(page, "by-sound").first).to_contain_text("Piano")


def test_a_detached_minus_negates_and_an_unknown_word_is_reported(page, expect, web_daemon):
    page.fill("#query", "slow - ambient")
    expected = get_track_titles(web_daemon.client.search("slow -ambient", 3))
    assert expected != get_track_titles(web_daemon.client.search("slow ambient", 3))
    expect(get_titles(page, "by-sound")).to_contain_text(expected)
    assert get_titles(page, "by-sound").all_inner_texts()[:3] == expected
    page.fill("#query", "slow xqzzy")
    expect(page.locator("#interpretation .ignored span")).to_have_text("xqzzy (ignored)")
    expect(page.locator("#search-note .warning")).to_contain_text("xqzzy")
    get_button(page, "Remove xqzzy").click()
    expect(page.locator("#query")).to_have_value("slow")
    page.go_back()
    get_link(page, "Teach “xqzzy” as a tag").click()
    expect(page.locator("#labeling-tag")).to_have_text("xqzzy")


def test_names_have_a_count_a_separate_tab_and_corrections(page, expect):
    page.fill("#query", "piano")
    expect(get_titles(page, "by-sound").first).to_be_visible()
    get_link(page, "By name (6)").click()
    expect(get_titles(page, "by-name")).to_have_count(6)
    page.fill("#query", "interlode")
    expect(page.locator("#search-note")).not_to_contain_text("Teach")
    get_button(page.locator("#search-note"), "interlude").click()
    expect(get_titles(page, "by-name")).to_have_text(["Interlude"])


def test_filters_narrow_a_search_and_are_in_the_url(page, expect, web_daemon):
    page.fill("#query", "slow")
    get_button(page, "Filters").click()
    page.get_by_label("Minutes from").fill("1.5")
    page.get_by_label("BPM from").fill("310")
    page.get_by_label("Key", exact=True).select_option("12A")
    expect(page.locator("#search-note")).to_have_text("Nothing matches with these filters.")
    page.get_by_label("Compatible keys too").check()
    expect(page.locator("#by-sound .tempo")).to_have_text(["313 BPM · 11A"])
    expect(get_titles(page, "by-sound")).to_have_text(["lengthy.flac"])
    page.reload()
    expect(get_titles(page, "by-sound")).to_have_text(["lengthy.flac"])
    page.get_by_label("Year from").fill("1990")
    expect(page.locator("#search-note")).to_have_text("Nothing matches with these filters.")
    page.get_by_label("Artist", exact=True).fill("Nobody")
    expect(page.locator("#search-note .warning")).to_contain_text("Nobody")
    get_button(page, "Clear filters").click()
    expect(page.locator(".warning")).to_have_count(0)
    expect(get_titles(page, "by-sound")).to_contain_text(
        get_track_titles(web_daemon.client.search("slow", 5))
    )


def test_a_slow_response_shows_an_indicator_and_never_replaces_a_newer_one(page, expect):
    with hold_requests(page, "search"):
        page.fill("#query", "metal")
        expect(page.locator("#slow-indicator")).to_be_visible()
        expect(page.locator("#search .tracks")).to_have_attribute("aria-busy", "true")
        page.fill("#query", "")
        expect(page.locator("#search h3")).to_have_text("From your library")
        expect(page.locator("#slow-indicator")).to_be_hidden()
    page.fill("#query", "lengthy")
    expect(page.locator("#search .names b")).to_have_text(["lengthy.flac"])


def test_a_clip_is_a_query(page, expect, tmp_path):
    drop_script = """([bytes, name]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.set_input_files("#clip", write_song(tmp_path / "clip.mp3", 2001, seconds=8))
    expect(get_titles(page, "by-sound").first).to_contain_text("Piano")
    page.fill("#query", "-piano")
    expect(get_titles(page, "by-sound").filter(has_text="Piano No. 1")).to_have_count(0)
    expect(get_titles(page, "by-sound").first).to_be_visible()
    page.evaluate(drop_script, [list(b"words"), "notes.txt"])
    expect(page.locator("#search-note")).to_contain_text("Cannot use the audio")
    page.evaluate(drop_script, [61 * 2**20, "long.wav"])
    expect(page.locator("#toast")).to_contain_text("60 MiB")


def test_invalid_routes_and_drops_get_clear_messages(page, expect, tmp_path):
    navigate_to(page, like=99_999)
    expect(page.locator("#search-note")).to_have_text("That track is no longer in the library.")
    navigate_to(page, view="constructor", track="x", min_year="-", like="")
    expect(page.locator("#details")).to_have_text("That track is no longer in the library.")
    navigate_to(page, clip="gone.mp3")
    expect(page.locator("#search-note")).to_contain_text("Choose it again")
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "dragOver", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": event_type, "x": 99, "y": 300, "data": data}
        )
    expect(page.locator("#toast")).to_contain_text("is a folder")


def test_details_lead_to_a_path_and_a_playlist(page, expect, web_daemon, site):
    start, end = site.find_track("piano-4"), site.find_track("metal-2")
    page.fill("#query", "piano-4")
    expect(get_titles(page, "by-name")).to_have_count(1)
    get_button(page.locator("#by-name"), "Details").click()
    likeliest_tags = [
        entry["tag"]
        for entry in web_daemon.client.annotate(start["id"])
        if entry["probability"] >= 0.2
    ]
    expect(page.locator(".tag-scores a")).to_have_text(likeliest_tags[:12])
    expect(page.locator("#details")).to_contain_text(start["path"])
    page.keyboard.press("Escape")
    expect(page.locator("#by-name :focus")).to_have_accessible_name("Details")
    page.keyboard.press("i")
    get_link(page, "Path from here").click()
    page.get_by_role("searchbox", name="To").fill("metal-2")
    get_button(page, "Metal Generator 1 – Metal No. 2").click()
    page.get_by_label("Length").select_option("6")
    path_titles = get_track_titles(web_daemon.client.path(start["id"], end["id"], 6))
    expect(get_titles(page, "path-tracks")).to_have_text(path_titles)
    get_button(page, "Add all to the playlist").click()
    get_link(page.locator("nav"), "Playlist").click()
    expect(get_titles(page, "playlist-entries")).to_have_text(path_titles)


def test_duplicates_are_listed_with_their_files(page, expect, extra_directory, library_directory):
    get_link(page, "Duplicates").click()
    expect(page.locator("#library")).to_contain_text("0 recordings")
    shutil.copy(library_directory / "metal/metal-1.flac", extra_directory / "again.flac")
    expect(get_titles(page, "duplicates")).to_have_text(["Metal No. 1"] * 2)
    expect(page.locator("#duplicates")).to_contain_text("extra/again.flac")


def test_a_click_is_not_lost_while_tracks_arrive(page, expect, web_daemon, extra_directory):
    write_song(extra_directory / "arrival with many more words.flac", 1040)
    page.fill("#query", "arrival")
    expect(get_titles(page, "by-name")).to_have_count(1)
    get_button(page.locator("#by-name"), "Add to the playlist").hover()
    page.mouse.down()
    write_song(extra_directory / "arrival.flac", 1041)
    expect(page.locator("#map-note")).to_contain_text(
        f"{TRACK_COUNT + 1} tracks"
    )  # excluding the noise track
    page.mouse.up()
    expect(page.locator("#toast")).to_contain_text("Added “arrival with many more words.flac”")
    expect(get_titles(page, "by-name")).to_have_text(
        ["arrival.flac", "arrival with many more words.flac"]
    )


def test_a_long_list_renders_few_rows_and_keeps_its_scroll_position(page, expect, site):
    def fulfill_with_long_list(route):
        count = min(2000, route.request.post_data_json["count"])
        tracks = [
            template_track | {"id": 1000 + index, "title": f"Row {index}"} for index in range(count)
        ]
        route.fulfill(body=json.dumps({"tracks": tracks}))

    def scroll_and_count_last_row():
        page.locator("#search").evaluate("panel => panel.scrollTop = panel.scrollHeight")
        return page.get_by_text("Row 1999").count()

    template_track = site.find_track("piano-1")
    page.route("**/api/search", fulfill_with_long_list)
    page.fill("#query", "piano")
    expect(get_titles(page, "by-sound").first).to_have_text("Row 0")
    wait_until(scroll_and_count_last_row)
    assert get_rows(page, "by-sound").count() < 60
    page.get_by_text("Row 1990").hover()
    get_link(page.locator("nav"), "Tags").click()
    page.go_back()
    expect(page.get_by_text("Row 1990")).to_be_in_viewport()
