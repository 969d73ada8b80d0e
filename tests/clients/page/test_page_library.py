"""The page's Library view and map, small screens, and outages."""

import cmath
import json
import random
import struct

import pytest

from support import Daemon, wait_until, write_song
from web_support import (
    TRACK_COUNT,
    evaluate_audio,
    get_button,
    get_link,
    get_rows,
    get_titles,
    navigate_to,
    open_page,
    run_web_server,
    search_and_play,
    wait_until_playing,
)

pytest_plugins = ["web_fixtures"]

GET_BOXES_SCRIPT = "elements => elements.map(element => element.getBoundingClientRect().toJSON())"


def pack_map_response(ids, points, colors):
    coordinates = [part for point in points for part in (point.real, point.imag)]
    return struct.pack(f"<{len(ids)}I{len(coordinates)}f", *ids, *coordinates) + bytes(colors)


def boxes_overlap(a, b):
    overlaps_horizontally = a["left"] < b["right"] and b["left"] < a["right"]
    return overlaps_horizontally and a["top"] < b["bottom"] and b["top"] < a["bottom"]


@pytest.mark.parametrize(("width", "height"), [(360, 700), (740, 360)])
def test_every_view_fits_a_phone(browser, site, expect, get_saved_playlists, width, height):
    size = {"width": width, "height": height}
    with open_page(browser, viewport=size, is_mobile=True, has_touch=True) as page:
        page.goto(site.address)
        get_button(page.locator("#by-name"), "Add to the playlist").first.tap()
        for view in ("teach", "playlist", "library", "tags", "search", "map"):
            page.locator(f"nav [data-view={view}]").tap()
            expect(page.locator("main > section:visible")).to_have_id(view)
            controls = page.locator(":is(a, button, input, select):visible:not(.chips *)")
            assert max(box["right"] for box in controls.evaluate_all(GET_BOXES_SCRIPT)) <= width
        expect(page.locator("#map-note")).to_contain_text(" tracks. ")
        captions = page.locator("#captions span:visible")
        expect(captions.nth(3)).to_be_visible()
        boxes = captions.evaluate_all(GET_BOXES_SCRIPT)
        assert all(0 <= box["left"] < box["right"] <= width for box in boxes)
        assert not any(boxes_overlap(a, b) for a in boxes for b in boxes if a is not b)
        page.locator("#plot").press("Enter")
        expect(page.locator("#play-toggle")).to_be_enabled()
        for route in ({"q": "piano"}, {"view": "teach", "tag": "piano"}):
            navigate_to(page, **route)
            expect(page.locator(".tracks li").nth(1)).to_be_in_viewport(ratio=1)


def test_the_map_keeps_its_layout_as_tracks_arrive(page, expect, site):
    def get_tooltip_at(x, y):
        page.locator("#plot").hover(position={"x": 1, "y": 1})
        page.locator("#plot").hover(position={"x": x, "y": y})
        return page.locator("#tooltip")

    old_track, new_track = site.find_track("piano-1"), site.find_track("metal-1")
    ring_points = [cmath.rect(0.9, index / 6) for index in range(38)]
    ids, points = [old_track["id"], *range(1000, 1038)], [0.3 + 0.3j, *ring_points]
    bodies = [pack_map_response(ids, points, [255] * 39)]
    page.route("**/api/map", lambda route: route.fulfill(body=bodies[-1]))
    page.reload()
    expect(page.locator("#map-note")).to_contain_text("39 tracks")
    get_button(page, "Zoom in").click()
    box = page.locator("#plot").bounding_box()
    scale = 2 * 0.84 * min(box["width"], box["height"]) / 2 / 0.9
    x, y = box["width"] / 2 + 0.3 * scale, box["height"] / 2 + 0.3 * scale
    expect(get_tooltip_at(x, y)).to_contain_text(old_track["title"])

    # The daemon's next layout is reflected, rotated and translated, and has one more track.
    transformed_points = [(point.conjugate() * 1j**1.3) + 0.1 for point in (*points, 0.2 + 0.3j)]
    bodies.append(pack_map_response([*ids, new_track["id"]], transformed_points, [255] * 40))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#map-note")).to_contain_text("40 tracks")
    expect(get_tooltip_at(x - 0.1 * scale, y)).to_contain_text(new_track["title"])
    expect(get_tooltip_at(x, y)).to_contain_text(old_track["title"])
    page.mouse.dblclick(box["x"] + x, box["y"] + y)
    wait_until_playing(page, expect, old_track["title"])


def test_captions_avoid_other_tags_dots_and_the_note_explains_a_color(page, expect):
    rng = random.Random(0)
    # One tag's dots lie right above another's, where its caption would usually go.
    points = [
        complex(rng.uniform(-0.1, 0.1), rng.uniform(0, 0.2) - 0.2 * (index % 2))
        for index in range(400)
    ]
    body = pack_map_response(range(1000, 1400), points, [index % 2 for index in range(400)])
    page.route("**/api/map", lambda route: route.fulfill(body=body))
    page.reload()
    captions = page.locator("#captions span:visible")
    expect(captions).to_have_count(2)
    (plot,) = page.locator("#plot").evaluate_all(GET_BOXES_SCRIPT)
    center = complex(plot["left"] + plot["right"], plot["top"] + plot["bottom"]) / 2
    dots = [center + point * 0.84 * min(plot["width"], plot["height"]) for point in points]
    for color, box in enumerate(captions.evaluate_all(GET_BOXES_SCRIPT)):
        other_dots = dots[1 - color :: 2]
        assert not any(
            box["left"] < dot.real < box["right"] and box["top"] < dot.imag < box["bottom"]
            for dot in other_dots
        )
    get_button(page.locator("#legend"), "piano").click()
    expect(page.locator("#map-note")).to_contain_text("likely to fit 200, going by 3 examples")


def test_a_dot_among_100_000_can_be_picked_after_zooming(browser, site, expect):
    count, rng = 100_000, random.Random(0)
    ring_points = [cmath.rect(rng.triangular(0.1, 1), rng.uniform(0, 7)) for _ in range(count - 1)]
    target_track = site.find_track("piano-1")
    ids = [target_track["id"], *range(1000, 999 + count)]
    body = pack_map_response(ids, [0j, *ring_points], [index % 5 for index in range(count)])
    zoom_script = """async canvas => {
        for (const deltaY of [-90, -90, 30]) {
            canvas.dispatchEvent(new WheelEvent("wheel", {clientX: 900, clientY: 360, deltaY}));
            await new Promise(requestAnimationFrame);
        }
    }"""
    with open_page(browser) as page:
        page.route("**/api/map", lambda route: route.fulfill(body=body))
        page.goto(site.address)
        expect(page.locator("#map-note")).to_contain_text("100,000 tracks")
        plot = page.locator("#plot")
        plot.evaluate(zoom_script)
        plot.press("0")
        plot.hover()
        expect(page.locator("#tooltip")).to_contain_text(target_track["title"])
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#current-title")).to_have_text(target_track["title"])


def test_hidden_tracks_are_listed_and_can_be_corrected(page, expect, site):
    navigate_to(page, view="library")
    get_link(page, "Speech and noise").click()
    noise_row = get_rows(page, "hidden-tracks").filter(has_text="hiss.flac")
    expect(noise_row.locator(".badge")).to_have_text("noise")
    get_button(noise_row, "It is music").click()
    expect(noise_row).to_have_count(0)
    assert site.find_track("hiss")["kind"] == "music"
    get_button(page.locator("#toast"), "Undo").click()
    get_button(noise_row, "Details").click()
    get_button(page, "speech").click()
    expect(noise_row.locator(".badge")).to_have_text("speech")
    get_button(page.locator("#toast"), "Undo").click()  # clickable despite the modal dialog
    expect(get_button(page, "noise")).to_have_attribute("aria-pressed", "true")
    navigate_to(page, track=site.find_track("piano-1")["id"])
    for button_name, kind in (("speech", "speech"), ("as detected", "music")):
        get_button(page, button_name).click()
        expect(get_button(page, kind)).to_have_attribute("aria-pressed", "true")


def test_missing_weights_are_explained(page, expect, site):
    news = json.loads(site.post("news", {}).body)
    pending_routes = []
    page.route("**/api/news", lambda route: pending_routes.append(route))
    page.reload()
    for weights in (False, True):
        wait_until(
            lambda: page.title() and pending_routes
        )  # the call lets Playwright deliver requests
        pending_routes.pop().fulfill(json=news | {"status": news["status"] | {"weights": weights}})
        expect(page.get_by_text("timbreld fetch")).to_have_count(int(not weights))


def test_an_empty_library_is_reported_as_empty(browser, expect, music_directory):
    with (
        Daemon(music_directory) as daemon,
        run_web_server(daemon) as site,
        open_page(browser) as page,
    ):
        daemon.launch()
        page.goto(site.address.replace("#", "?view=library#"))
        expect(page.locator("#activity")).to_have_text("No music found")
        music_directory.rmdir()
        get_button(page, "Rescan").click()
        expect(page.locator("#faults")).to_contain_text(str(music_directory))
        expect(page.locator("#activity")).to_have_text("Needs attention")


def test_skipped_files_stay_listed_through_a_rename_and_a_pause(page, expect, extra_directory):
    (extra_directory / "first.mp3").write_bytes(b"not audio either")
    navigate_to(page, view="library")
    expect(page.locator("#skipped")).to_contain_text("first.mp3")
    (extra_directory / "first.mp3").rename(extra_directory / "second.mp3")
    expect(page.locator("#skipped")).to_contain_text("second.mp3")
    get_button(page, "Pause").click()
    expect(page.locator("#activity")).to_have_text("Paused")
    get_button(page, "Rescan").click()
    expect(page.locator("#pending")).to_contain_text("second.mp3")


def test_the_page_recovers_from_an_outage_and_follows_indexing(
    page, expect, web_daemon, extra_directory
):
    search_and_play(page, expect, "lengthy")
    wait_until_playing(page, expect, "lengthy.flac")
    page.locator("#play-toggle").click()
    page.locator("#seek").fill("70")
    page.reload()  # discards the buffered audio
    expect(page.locator("#elapsed")).to_have_text("1:10")
    web_daemon.stop()
    try:
        expect(page.get_by_role("alert")).to_contain_text("The daemon is not running")
        page.locator("#play-toggle").click()
        expect(page.locator("#toast")).to_contain_text("Playing has paused")
        page.fill("#query", "newcomer")
    finally:
        web_daemon.start()
    expect(page.locator("#outage")).to_be_hidden()
    assert "not running" not in page.locator("body").inner_text()
    page.locator("#play-toggle").click()
    wait_until_playing(page, expect, "lengthy.flac")
    assert evaluate_audio(page, "audio.currentTime") >= 70
    page.locator("#play-toggle").click()

    web_daemon.wait_until_idle()
    get_link(page.locator("nav"), "Library").click()
    get_button(page.locator("#library"), "Pause").click()
    expect(page.locator("#activity")).to_have_text("Paused")
    write_song(extra_directory / "newcomer.flac", 1007)
    expect(page.locator("#summary")).to_have_text(
        f"Paused: {TRACK_COUNT} of {TRACK_COUNT + 1} tracks"
    )
    expect(page.get_by_role("progressbar")).to_have_js_property("value", TRACK_COUNT)
    get_button(page, "Resume").click()
    get_link(page.locator("nav"), "Search").click()
    expect(get_titles(page, "by-name")).to_have_text(["newcomer.flac"])
