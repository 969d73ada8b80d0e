"""Teaching tags on the page."""

import re

import pytest

from support import wait_until, write_song
from web_support import (
    TRACK_COUNT,
    finish_track,
    get_button,
    get_link,
    get_rows,
    get_titles,
    hold_requests,
    navigate_to,
    wait_until_playing,
)

pytest_plugins = ["web_fixtures"]


class StoredAnswers:
    """The answers that the daemon has stored for `tag`."""

    def __init__(self, client, tag):
        self.client, self.tag = client, tag

    def set_answer(self, words, value=True):
        self.client.label([{"track": {"words": words}, "tag": self.tag, "value": value}])

    def get_by_title(self):
        """Return the answers by track title."""
        tracks = self.client.request("answers", tag=self.tag)["tracks"]
        return {get_track_title(track): track["value"] for track in tracks}

    def wait_for_answers(self, expected):
        try:
            wait_until(lambda: self.get_by_title() == expected, 30)
        except AssertionError:
            assert self.get_by_title() == expected


def get_track_title(track):
    path = track["path"]
    name = path.decode(errors="replace") if isinstance(path, bytes) else path
    return track["title"] or name.rpartition("/")[2].replace("\n", "\ufffd")


@pytest.fixture
def answers(web_daemon, page, expect):
    """The answers for a tag that has one example, and is open in the Teach view."""
    answers = StoredAnswers(web_daemon.client, "late night")
    answers.set_answer("piano-4")
    web_daemon.wait_until_idle()  # a later refit of the tag models would reorder the list
    navigate_to(page, view="teach", tag=answers.tag)
    expect(page.locator("#teach-title")).to_have_text("Are these “late night”?")
    yield answers
    cleared_labels = [
        {"track": track["id"], "tag": answers.tag, "value": None}
        for track in web_daemon.client.tracks(state="indexed")
    ]
    web_daemon.client.label(cleared_labels)


INITIAL_ANSWERS = {"Piano No. 4": True}


def get_highlighted_title(page):
    return page.locator('#suggestions li[tabindex="0"] b')


def test_no_key_is_dropped_while_replies_are_slow(page, expect, answers):
    expected = dict(INITIAL_ANSWERS)
    with hold_requests(page, "label"):
        for key in "ynnyuunynnynn":
            if key == "u":
                page.keyboard.press(key)
                assert get_highlighted_title(page).inner_text() == expected.popitem()[0]
            else:
                expected[get_highlighted_title(page).inner_text()] = key == "y"
                page.keyboard.press(key)
        next_title = get_highlighted_title(page).inner_text()
        assert answers.get_by_title() == INITIAL_ANSWERS
    expect(page.locator("#answer-counts")).to_contain_text("learned in")
    assert len(expected) == 10
    assert answers.get_by_title() == expected
    expect(get_highlighted_title(page)).to_have_text(next_title)  # the new ranking has not moved it
    assert not expected.keys() & set(get_titles(page, "suggestions").all_inner_texts())


def test_undo_restores_an_earlier_answer(page, expect, answers):
    expect(page.locator("#answer-counts")).to_have_text("1 accepted · 0 rejected")
    page.fill("#teach-search", "piano-4")
    expect(get_titles(page, "suggestions")).to_have_text(["Piano No. 4"])
    expect(get_button(page, "Yes")).to_have_attribute("aria-pressed", "true")
    get_button(page, "No").click()
    answers.wait_for_answers({"Piano No. 4": False})
    page.keyboard.press("u")
    answers.wait_for_answers(INITIAL_ANSWERS)

    page.fill("#teach-search", "metal-4")
    expect(get_titles(page, "suggestions")).to_have_text(["Metal No. 4"])
    answers.set_answer("metal-4", False)  # from another client
    get_button(page, "Yes").click()
    answers.wait_for_answers(INITIAL_ANSWERS | {"Metal No. 4": True})
    page.keyboard.press("u")
    answers.wait_for_answers(INITIAL_ANSWERS | {"Metal No. 4": False})


def test_stored_answers_are_listed_and_can_be_changed(page, expect, answers):
    answers.set_answer("metal-4", False)
    get_link(page, "Other tag").click()
    page.fill("#teach-tag", "Late-Night")
    page.keyboard.press("Enter")
    expect(page.locator("#labeling-tag")).to_have_text("late night")
    get_link(page, "Your answers").click()
    expect(page.locator("#answer-counts")).to_have_text("1 accepted · 1 rejected")
    expect(page.locator("#teach-title")).to_contain_text("Your answers")
    rows = get_rows(page, "suggestions")
    get_button(rows.filter(has_text="Metal No. 4"), "Yes").click()
    get_button(rows.filter(has_text="Piano No. 4"), "Remove the answer").click()
    expect(get_titles(page, "suggestions")).to_have_text(["Metal No. 4"])
    answers.wait_for_answers({"Metal No. 4": True})
    get_link(page, "Other tag").click()
    get_button(page.locator("#teach"), "late night").click()
    for _ in range(2):
        get_button(page, "Undo").click()
    answers.wait_for_answers(INITIAL_ANSWERS | {"Metal No. 4": False})


def test_tags_can_be_renamed_merged_and_deleted_and_all_undone(page, expect, answers, web_daemon):
    def get_tag_row(tag):
        return page.locator("#all-tags li").filter(has=page.get_by_text(tag, exact=True))

    def rename_tag(tag, name, action):
        get_button(get_tag_row(tag), "Rename").click()
        page.keyboard.type(name)
        get_button(page.locator("#all-tags form"), action).click()
        expect(get_tag_row(tag)).to_have_count(0)

    def get_example_counts():
        return {entry["tag"]: entry["examples"] for entry in web_daemon.client.tags()}

    initial_counts = get_example_counts()
    get_link(page.locator("nav"), "Tags").click()
    expect(get_tag_row("late night")).to_contain_text("learned from 1 example")
    expect(get_tag_row("slow")).to_contain_text("measured")
    rename_tag("late night", "small hours", "Rename")
    rename_tag("small hours", "chiptune", "Merge")
    expect(get_tag_row("chiptune")).to_contain_text("learned from 4 examples")
    get_button(get_tag_row("chiptune"), "Delete").dblclick()
    expect(get_tag_row("chiptune")).to_have_count(0)
    page.reload()
    for _ in range(3):
        get_button(page.locator("#tags"), "Undo").click()
    expect(get_tag_row("late night")).to_be_visible()
    expect(get_button(page.locator("#tags"), "Undo")).to_be_disabled()
    assert (get_example_counts(), answers.get_by_title()) == (initial_counts, INITIAL_ANSWERS)


def test_a_double_click_answers_once(page, expect, answers):
    first = get_highlighted_title(page).inner_text()
    get_button(get_rows(page, "suggestions").first, "Yes").dblclick()
    expect(page.locator("#answer-counts")).to_contain_text("learned in")
    assert answers.get_by_title() == INITIAL_ANSWERS | {first: True}


def test_keys_act_on_the_playing_track(page, expect, answers):
    page.locator("audio").evaluate(
        "audio => audio.defaultPlaybackRate = 0.1"
    )  # so that no track ends during the test
    first, second, third = get_titles(page, "suggestions").all_inner_texts()[:3]
    get_titles(page, "suggestions").first.click()
    wait_until_playing(page, expect, first)
    finish_track(page)
    wait_until_playing(page, expect, second)
    expect(get_highlighted_title(page)).to_have_text(second)
    page.keyboard.press("y")
    wait_until_playing(page, expect, third)
    expect(page.locator("#answer-counts")).to_contain_text("learned in")
    expect(get_highlighted_title(page)).to_have_text(third)
    page.keyboard.press("u")
    wait_until_playing(page, expect, second)
    page.keyboard.press("n")
    page.keyboard.press("ArrowDown")
    wait_until_playing(page, expect, get_highlighted_title(page).inner_text())
    answers.wait_for_answers(INITIAL_ANSWERS | {second: False})

    get_link(page.locator("nav"), "Search").click()
    page.fill("#query", "metal-5")
    page.get_by_text("Metal No. 5").first.click()
    wait_until_playing(page, expect, "Metal No. 5")
    get_link(page.locator("nav"), "Teach").click()
    expect(get_highlighted_title(page)).to_have_text("Metal No. 5")
    page.keyboard.press("n")
    answers.wait_for_answers(INITIAL_ANSWERS | {second: False, "Metal No. 5": False})


def test_failures_neither_lose_a_row_nor_count_twice(page, expect, answers):
    first, second = get_titles(page, "suggestions").all_inner_texts()[:2]
    page.route("**/api/label", lambda route: route.abort(), times=1)
    page.keyboard.press("y")
    expect(page.locator("#toast")).to_contain_text(f"The answer for “{first}” was not saved")
    expect(get_button(page, "Undo")).to_be_disabled()
    assert first in get_titles(page, "suggestions").all_inner_texts()
    busy_error = {"code": "busy", "message": "too many `search` requests"}
    page.route("**/api/search", lambda route: route.fulfill(status=503, json=busy_error))
    page.keyboard.press("n")
    expect(page.locator("#teach")).to_contain_text("Too many “search” requests.")
    assert second not in get_titles(page, "suggestions").all_inner_texts()
    page.unroute("**/api/search")
    get_button(page, "Try again").click()
    expect(get_button(page, "Try again")).to_be_hidden()
    expect(page.locator("#answer-counts")).to_contain_text("1 rejected")
    assert answers.get_by_title() == INITIAL_ANSWERS | {second: False}


def test_undo_works_after_a_reload_and_a_deleted_file(
    page, expect, answers, web_daemon, extra_directory
):
    first = get_highlighted_title(page).inner_text()
    page.keyboard.press("n")
    answers.wait_for_answers(INITIAL_ANSWERS | {first: False})
    added_path = write_song(extra_directory / "fleeting.flac", 1061)
    page.fill("#teach-search", "fleeting")
    expect(get_titles(page, "suggestions")).to_have_text(["fleeting.flac"])  # once it is indexed
    get_button(page, "Yes").click()
    expect(page.locator("#answer-counts")).to_contain_text("learned in")
    answers.wait_for_answers(INITIAL_ANSWERS | {first: False, "fleeting.flac": True})
    original_bytes = added_path.read_bytes()
    added_path.unlink()
    web_daemon.wait_for_status(indexed=TRACK_COUNT)
    page.reload()
    get_button(page, "Undo").click()
    page.keyboard.press("u")
    answers.wait_for_answers(INITIAL_ANSWERS)
    expect(get_highlighted_title(page)).to_have_text(first)
    expect(get_button(page, "Undo")).to_be_disabled()
    added_path.write_bytes(original_bytes)
    web_daemon.wait_for_status(indexed=TRACK_COUNT + 1)
    assert answers.get_by_title() == INITIAL_ANSWERS


def test_accepting_a_hidden_track_offers_to_correct_it(page, expect, answers, web_daemon, site):
    page.fill("#teach-search", "hiss")
    expect(get_rows(page, "suggestions")).to_have_text([re.compile("noise")])
    get_button(page, "Yes").click()
    get_button(page, "It is music").click()
    expect(page.locator("#suggestions .badge")).to_have_count(0)
    assert "hiss.flac" in map(get_track_title, web_daemon.client.search(answers.tag, 2))
    get_button(page.locator("#toast"), "Undo").click()
    expect(page.locator("#suggestions .badge")).to_have_text("noise")


def test_the_teach_view_follows_the_edits_of_its_tag(page, expect, answers, web_daemon):
    first = get_highlighted_title(page).inner_text()
    page.keyboard.press("n")
    answers.wait_for_answers(INITIAL_ANSWERS | {first: False})
    get_link(page.locator("nav"), "Tags").click()
    web_daemon.client.request("edit_tags", tags=[answers.tag], into="small hours")
    expect(page.locator("#all-tags")).to_contain_text("small hours")
    get_link(page.locator("nav"), "Teach").click()
    expect(page.locator("#labeling-tag")).to_have_text("small hours")
    expect(page.locator("#answer-counts")).to_have_text("1 accepted · 1 rejected")
    get_button(page, "Undo").click()
    StoredAnswers(web_daemon.client, "small hours").wait_for_answers(INITIAL_ANSWERS)
    assert answers.tag not in [entry["tag"] for entry in web_daemon.client.tags()]
    web_daemon.client.request("undo")
    expect(page.locator("#labeling-tag")).to_have_text(answers.tag)
    web_daemon.client.request("edit_tags", tags=[answers.tag])
    expect(page.locator("#teach-tag")).to_be_visible()
    web_daemon.client.request("undo")


def test_a_tag_with_only_rejections_is_listed_and_can_be_deleted(page, expect, web_daemon):
    navigate_to(page, view="tags", q="polka")
    answers = StoredAnswers(web_daemon.client, "polka")
    answers.set_answer("metal-4", False)
    expect(page.locator("#all-tags li p")).to_have_text(["no examples · 1 rejection"])
    get_button(page, "Delete").click()
    expect(page.locator("#toast")).to_contain_text("Deleted “polka” (1 label)")
    expect(page.locator("#all-tags li")).to_have_count(0)
    assert answers.get_by_title() == {}


def test_every_unsaved_answer_is_reported(page, expect, answers):
    first, second = get_titles(page, "suggestions").all_inner_texts()[:2]
    page.route("**/api/label", lambda route: route.abort(), times=2)
    for title in (first, second):
        expect(get_highlighted_title(page)).to_have_text(title)
        page.keyboard.press("y")
        expect(page.locator("#unsaved-answers")).to_contain_text(title)
    expect(page.locator("#unsaved-answers")).to_contain_text(f"2 answers were not saved: “{first}”")
    expect(page.locator("#answer-counts")).to_have_text("1 accepted · 0 rejected")
    get_button(get_rows(page, "suggestions").filter(has_text=first), "Yes").click()
    expect(page.locator("#unsaved-answers")).to_have_text(
        f"The answer for “{second}” was not saved."
    )


def test_labels_of_another_client_wait_until_the_pointer_is_released(page, expect, answers):
    titles = get_titles(page, "suggestions").all_inner_texts()
    page.locator("#teach-title").hover()
    page.mouse.down()
    answers.client.label([{"track": {"words": titles[1]}, "tag": answers.tag, "value": True}])
    expect(page.locator("#map-note")).to_contain_text("going by 2 examples")
    assert get_titles(page, "suggestions").all_inner_texts() == titles
    page.mouse.up()
    expect(page.locator("#answer-counts")).to_have_text("2 accepted · 0 rejected")
    assert titles[1] not in get_titles(page, "suggestions").all_inner_texts()
