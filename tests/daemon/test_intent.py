"""A request does what was asked, or says why not."""

import mutagen
import pytest

from support import get_ids, wait_until
from timbrel_client import RefusedError


@pytest.mark.parametrize(
    ("op", "fields", "nearest"),
    [
        ("prune", {"dryrun": True}, "dry_run"),
        ("edit_tags", {"tags": ["metal"], "to": "rock"}, "into"),
        ("save_playlist", {"name": "a", "request": {"query": "metal", "cuont": 3}}, "count"),
        ("label", {"labels": [{"track": 1, "tag": "a", "vale": False}]}, "value"),
        ("edit_playlist", {"name": "a", "edits": [{"insert": [1], "befor": 2}]}, "before"),
    ],
)
def test_a_write_with_an_unknown_field_is_refused(shared_daemon, op, fields, nearest):
    with pytest.raises(RefusedError, match=f"did you mean `{nearest}`"):
        shared_daemon.client.request(op, **fields)
    assert shared_daemon.client.request("changes") == {"changes": [], "edits": []}


def test_ignored_fields_and_unmatched_filter_values_are_reported(shared_daemon, library_directory):
    def get_warnings(**fields):
        result = shared_daemon.client.request("similar", seeds=[1], **fields)
        return [(warning["code"], warning["message"]) for warning in result.get("warnings", [])]

    assert get_warnings(cuont=3) == [
        ("unknown_field", "`similar` has no field `cuont`; did you mean `count`?")
    ]
    directory = str(library_directory / "metal")
    assert get_warnings(filter={"not_tag": "metal", "not_folder": directory}) == []
    for name, values in {
        "not_tag": ["metal", "xyzzy"],
        "not_folder": [directory, "/xyzzy"],
        "not_artist": "xyzzy",
    }.items():
        ((code, message),) = get_warnings(filter={name: values})
        assert code == "unmatched_filter" and "xyzzy" in message and name in message


def test_tracks_by_id_honours_state_and_counts_what_exists(shared_daemon):
    result = shared_daemon.client.request("tracks", ids=[2, 999, 1])
    assert (get_ids(result["tracks"]), result["total"]) == ([2, 1], 2)
    assert shared_daemon.client.request("tracks", ids=[1], state="pending")["total"] == 0


def test_rejections_count_in_filters_and_lists_and_changes_are_events(indexed_library, daemon):
    client = daemon.start().client
    daemon.wait_until_idle(indexed=30)
    cursor = client.request("events")["cursor"]
    client.label({"track": track_id, "tag": "indie rock"} for track_id in (1, 2))
    client.label([{"track": 1, "tag": "rock", "value": False}])
    assert get_ids(client.tracks(filter={"tag": "rock"})) == [2]
    assert 1 in get_ids(client.tracks(filter={"not_tag": "rock"}))
    client.label([{"track": 1, "tag": "never", "value": False}])
    assert [(t["examples"], t["rejections"]) for t in client.tags() if t["tag"] == "never"] == [
        (0, 1)
    ]

    client.edit_tags(["indie rock"], None)
    for number in range(25):
        client.save_playlist("filler", [number + 1])
    (edit,) = client.request("changes")["edits"]
    assert client.request("undo", edit=edit["edit"]) == {"undone": "deleting `indie rock`"}
    assert get_ids(client.tracks(filter={"tag": "indie rock"})) == [1, 2]

    file = mutagen.File(indexed_library / "piano/piano-4.flac")
    file["title"], file["genre"] = "Retagged", "Nocturne"
    file.save()
    (track,) = wait_until(lambda: client.tracks(words="retagged"))
    events = client.request("events", after=cursor)["events"]
    for expected in (
        {"type": "labels", "tracks": [1, 2], "tags": ["indie rock"]},
        {"type": "tags", "tag": "indie rock", "into": None, "undone": False},
        {"type": "tags", "tag": "indie rock", "into": None, "undone": True},
        {"type": "labels", "tracks": [track["id"]], "tags": ["nocturne"]},
        {"type": "metadata", "tracks": [track["id"]]},
    ):
        assert expected in events
