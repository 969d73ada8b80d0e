from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from timbrel.common.encoding import decode_text
from timbrel.common.errors import RequestError, TimbrelError
from timbrel.formats.cue_sheets import parse_cue_sheet, select_tracks_for_file
from timbrel.formats.label_files import parse_label_file, parse_m3u, parse_play_log
from timbrel.formats.path_matching import PathSuffixIndex, generate_candidate_paths
from timbrel.formats.tag_names import split_tags
from timbrel.server.wire_format import decode_request

TABLE = 'path,artist,genres,moods\na.ogg,Björk,"Rock; Pop",Calm\nb é.ogg,X,Jazz,\n'
SHEET = """REM GENRE "Trip Hop"
PERFORMER "Émilie"
TITLE "L'été"
FILE "old name.wav" WAVE
  TRACK 01 AUDIO
    TITLE "Première"
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    TITLE "Deuxième"
    PERFORMER "Guest"
    INDEX 00 00:59:00
    INDEX 01 61:02:15
"""


def build_mutation_strategy(text):
    pieces = st.sampled_from([*text.splitlines(True), *text.split(), *'",;\n\r\t\0 -'])
    return st.lists(pieces | st.text(max_size=5), max_size=40).map("".join)


def test_tag_fields():
    assert split_tags("Rock; POP,rock\0Pop/Rock / ") == ["rock", "pop", "pop/rock"]
    assert split_tags("Folk, World, & Country") == ["folk", "world", "country"]


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.encode("cp1252"),
        TABLE.replace("\n", "\r\n").encode(),
        TABLE.replace("\n", "\r").encode(),
        TABLE.replace(",", ";").encode(),
        TABLE.replace(",", "\t").encode(),
        TABLE.replace(",", ", ").encode(),
        TABLE.replace("path,artist,genres", "File Name,ARTIST,Genre").encode(),
        ("My labels,,,\n\n" + TABLE.replace("\nb", "\n,,,\n\nb")).encode(),
    ],
)
def test_table_encodings_and_dialects(data):
    assert [(row.path, row.artist, row.labels) for row in parse_label_file(data)] == [
        ("a.ogg", "björk", [("rock", "genre"), ("pop", "genre"), ("calm", "mood")]),
        ("b é.ogg", "x", [("jazz", "genre")]),
    ]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a.ogg,rock\n", "no header row"),
        ("path,colour\na.ogg,red\n", "no column holds tags"),
        ("path,tag\na.ogg,rock,pop\n", "line 2 has 3 cells"),
        ("path,tag,value\na.ogg,rock,maybe\n", "line 2: the value `maybe`"),
        ("path,file,tag\na,b,c\n", "all mean `path`"),
        ('path,tag\na.ogg,"rock\nb.ogg,pop\n', "not valid CSV"),
    ],
)
def test_an_invalid_table_is_refused_with_the_cause(text, expected_message):
    with pytest.raises(TimbrelError, match=expected_message):
        parse_label_file(text.encode())


def test_columns_chosen_by_name():
    (row,) = parse_label_file(b"where,genre,Vibe\na.ogg,rock,warm\n", ["vibe"], "where")
    assert (row.path, row.labels) == ("a.ogg", [("warm", "")])


@given(st.lists(st.text("abcdefgh", min_size=1), min_size=1, unique=True), st.sampled_from(";,"))
def test_a_valid_table_gives_its_tags(tags, separator):
    cell = f" {separator} ".join(tags)
    (row,) = parse_label_file(f'path,tag\na.ogg," {cell} "\n'.encode())
    assert [tag for tag, _ in row.labels] == tags


@given(build_mutation_strategy(TABLE))
def test_a_valid_row_survives_any_later_text_or_the_table_is_refused(text):
    try:
        rows = list(parse_label_file(f"{TABLE}{text}".encode()))
    except TimbrelError:
        assert text.strip()
    else:
        assert [tag for tag, _ in rows[0].labels] == ["rock", "pop", "calm"]


@given(build_mutation_strategy(TABLE).map(str.encode) | st.binary())
def test_any_table_gives_clean_tags_or_a_refusal(data):
    with suppress(TimbrelError):
        assert all(
            tag and tag == tag.strip() for row in parse_label_file(data) for tag, _ in row.labels
        )


def test_play_logs():
    rows = parse_play_log(b'User;Artist;Plays\nu1;ABBA;"1.234"\nu2;Abba;3\n')
    assert list(rows) == [("u1", "abba", 1234), ("u2", "abba", 3)]


def test_playlists():
    rows = parse_m3u("\ufeff#EXTM3U\r\n\r\nsub\\a.mp3\r\nfile:///m/b%20c.mp3\r\n".encode())
    paths = [list(generate_candidate_paths(row.path, [b"/m"]))[-1] for row in rows]
    assert paths == [b"/m/sub/a.mp3", b"/m/b c.mp3"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_cue_sheets(encoding):
    first, second = parse_cue_sheet(decode_text(SHEET.replace("\n", "\r\n").encode(encoding)))
    assert first.tags == {
        "genre": "Trip Hop",
        "artist": "Émilie",
        "albumartist": "Émilie",
        "tracknumber": "01",
        "album": "L'été",
        "title": "Première",
    }
    assert (second.start, second.tags["artist"]) == (3662.2, "Guest")


def test_a_sheet_matches_its_renamed_audio_file():
    tracks = parse_cue_sheet(SHEET)
    assert (
        select_tracks_for_file(tracks, "OLD NAME.flac", "x.cue")
        == select_tracks_for_file(tracks, "new.ape", "new.cue")
        == tracks
    )
    assert select_tracks_for_file(tracks, "other.flac", "x.cue") == []


@pytest.mark.parametrize(
    ("encoding", "artist", "titles"),
    [
        ("gbk", "小雨乐队", "我们的夏天故事 远方的朋友"),
        ("big5", "小雨樂隊", "我們的夏天故事 遠方的朋友"),
        ("cp949", "여름밴드", "우리들의이야기 먼곳의친구"),
        ("shift_jis", "ひかりの楽団", "夏の物語 遠くの友だち"),
        ("cp1250", "Zespół Łąka", "Żółta_łódź Późną_jesienią"),
        ("cp1251", "Летний дождь", "Наша_история Далёкий_друг"),
    ],
)
def test_sheets_in_legacy_encodings(encoding, artist, titles):
    tracks = (f'TRACK 01 AUDIO\nTITLE "{title}"\nINDEX 01 00:00:00\n' for title in titles.split())
    sheet = f'PERFORMER "{artist}"\nFILE "a.wav" WAVE\n{"".join(tracks)}'
    assert decode_text(sheet.encode(encoding)) == sheet


@pytest.mark.parametrize(
    "line",
    [
        r"\Music\Band X\01 One.flac",
        r"D:\Music\Band X\01 One.flac",
        "Band%20X/01%20One.flac",
        "band x/01 one.FLAC",
    ],
)
def test_a_path_from_another_machine_is_matched_by_its_suffix(line):
    paths = [b"/m/Band X/01 One.flac", b"/m/Band Y/01 One.flac"]
    assert PathSuffixIndex(lambda: paths).find_path(line) == paths[0]
    assert PathSuffixIndex(lambda: [*paths, b"/n/Band X/01 One.flac"]).find_path(line) is None


def test_a_generic_file_name_needs_three_matching_components():
    suffix_index = PathSuffixIndex(lambda: [b"/m/ABBA/Greatest Hits/01.mp3"])
    assert suffix_index.find_path("D:/Queen/Greatest Hits/01.mp3") is None
    assert suffix_index.find_path("D:/ABBA/Greatest Hits/01.mp3")


@given(build_mutation_strategy(SHEET))
def test_any_sheet_gives_tracks_with_a_start(text):
    assert all(
        track.start >= 0
        for track in select_tracks_for_file(parse_cue_sheet(text), "a.flac", "a.cue")
    )


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text() | st.binary()


@given(st.dictionaries(st.text().filter(lambda key: key != "id"), SCALARS | st.lists(SCALARS)))
def test_requests_decode_as_with_msgpack(request_):
    assert decode_request(msgpack.packb(request_)) == request_


@given(
    st.dictionaries(st.text("abc"), SCALARS, min_size=1).map(msgpack.packb),
    st.integers(0, 40),
    st.integers(0, 1),
    st.binary(max_size=1),
)
def test_a_damaged_request_is_refused_exactly_if_msgpack_refuses_it(body, offset, cut, inserted):
    data = body[:offset] + inserted + body[offset + cut :]
    try:
        expected = msgpack.unpackb(data, strict_map_key=False)
    except ValueError, TypeError:
        expected = None
    if isinstance(expected, dict):
        assert repr(decode_request(data)) == repr(expected)  # NaN differs from itself
    else:
        with pytest.raises(RequestError):
            decode_request(data)


@pytest.mark.parametrize("name", ["Seë Südö-Roçlöté", "Roru 👨‍💻 ✅", "é"])
def test_utf8_is_never_detected_as_another_encoding(name):
    assert decode_text(f"path,tag\n{name},Beyoncé\n".encode()) == f"path,tag\n{name},Beyoncé\n"
