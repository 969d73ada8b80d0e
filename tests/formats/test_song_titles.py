"""Which titles are versions of one piece."""

import pytest

from timbrel.formats.song_titles import get_song_key

QUALIFIERS = [
    " – Live", " (Unplugged)", " (Radio Session)", " (Bonus Track)", " (En Vivo)", " feat. X",
    " (Re-Recorded)", " ft. X & Y (Live)", " - 2011 Remaster", " - Remastered 2009", " [Mono]",
    " - Live at Leeds, 1970", " (Tiësto Remix)", " - Ao Vivo", " (Version acoustique)", " - Take 2",
    " (Dal Vivo)", " (Концертная версия)", "（ライブ）", " (现场版)", " ~Album Version~", " -Live-",
    " (Taylor's Version) [Explicit]", " (with X)", " - Single Version / Mono", " (Live, Paris)",
    ' (12" Mix)', " - Live / 1975", " (Alternate Take)", " (Akustik Version)", " (라이브)",
]  # fmt: skip


@pytest.mark.parametrize("title", ["Blue Sky", "Live Forever", "(I Am) Blue", "1999", "Demo"])
def test_qualifiers_are_ignored(title):
    expected = get_song_key(title)
    assert expected
    assert [text for text in QUALIFIERS if get_song_key(title + text) != expected] == []


@pytest.mark.parametrize(
    "titles",
    [
        ("Symphony No. 5 - I. Allegro - Live", "Symphony No. 5 - II. Andante - Live"),
        ("Firebird Suite (1919 Version): I. Dance", "Firebird Suite (1919 Version): V. Finale"),
        ("Band - Take Me Home", "Band - Live Forever", "Band - Radio Ga Ga", "Band - Clean Hands"),
        ("Wall (Part 1)", "Wall (Part 2)", "Wall (Part 3 Remix)", "Wall (Reprise)", "Wall"),
        ("Suite - Live - Morning", "Suite - Live - Evening"),
        ("Sonata (Live at Home): Spring", "Sonata (Live at Home): Winter"),
    ],
)
def test_different_pieces_have_different_keys(titles):
    assert len({get_song_key(title) for title in titles} - {None}) == len(titles)


@pytest.mark.parametrize(
    "title", ["Allegro", "II. Andante con moto (Live)", "Intro", "Track01", "Audio Track 3", ""]
)
def test_generic_titles_have_no_key(title):
    assert get_song_key(title) is None


def test_leading_artist_is_dropped_unless_it_is_the_title():
    assert get_song_key("Band - Blue (Live)", ("band",)) == "blue"
    assert get_song_key("Band - Live", ("band",)) == "band"
