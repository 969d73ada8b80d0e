"""Tags as taggers write them, in every container."""

import os

import mutagen
import pytest
import soundfile
from mutagen import id3
from mutagen.apev2 import APEv2
from mutagen.flac import Picture
from mutagen.mp4 import MP4FreeForm

from support import write_song
from timbrel.api import UnreadableError
from timbrel.common.file_version import FileVersion, compute_stat_signature
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, synthesize_track
from timbrel.formats.track_description import TrackDescription, parse_metadata
from timbrel.workers.file_probing import probe_file
from timbrel.workers.worker_context import WorkerContext

GENRES, MOODS, ARTISTS = ["80s", "2-Step"], ["Calm", "Sad"], ["Bjørk", "Salt & Pepper"]
CREDIT = "Bjørk feat. Salt & Pepper"
EXPECTED = TrackDescription(
    artist=CREDIT,
    artists=tuple(ARTISTS),
    album="Été",
    album_artist="AC/DC",
    title="Tune",
    year=1971,
    track_number=3,
    disc_number=2,
    labels=(("live", "grouping"), ("calm", "mood"), ("sad", "mood"),
            ("80s", "genre"), ("2-step", "genre")),
    facts=(("bpm", 128.0), ("key", "F# minor"), ("camelot", "11A")),
    composer="Satie",
    rating=4,
    play_count=7,
)  # fmt: skip
# Each field's values, and its name in Vorbis comments, APEv2, ID3, MP4 and ASF.
FIELDS = [
    ([CREDIT], "artist", "Artist", "TPE1", "©ART", "Author"),
    (ARTISTS, "artists", "ARTISTS", "TXXX:ARTISTS", "----:ARTISTS", "WM/ARTISTS"),
    (["Été"], "album", "Album", "TALB", "©alb", "WM/AlbumTitle"),
    (["AC/DC"], "albumartist", "Album Artist", "TPE2", "aART", "WM/AlbumArtist"),
    (["Tune"], "title", "Title", "TIT2", "©nam", "Title"),
    (["2015-01-02"], "date", "Year", "TDRC", "©day", "WM/Year"),
    (["1971"], "originaldate", "ORIGINALYEAR", "TDOR", "----:ORIGINAL YEAR",
     "WM/OriginalReleaseYear"),
    (["3/12"], "tracknumber", "Track", "TRCK", "trkn", "WM/TrackNumber"),
    (["2/2"], "discnumber", "Disc", "TPOS", "disk", "WM/PartOfSet"),
    (GENRES, "genre", "Genre", "TCON", "©gen", "WM/Genre"),
    (MOODS, "mood", "Mood", "TMOO", "----:MOOD", "WM/Mood"),
    (["Live"], "contentgroup", "Grouping", "GRP1", "©grp", "WM/ContentGroupDescription"),
    (["128"], "bpm", "BPM", "TBPM", "tmpo", "WM/BeatsPerMinute"),
    (["F#m"], "initialkey", "INITIALKEY", "TKEY", "----:initialkey", "WM/InitialKey"),
    (["Satie"], "composer", "Composer", "TCOM", "©wrt", "WM/Composer"),
    (["0.8"], "fmps_rating", "FMPS_RATING", "TXXX:FMPS_Rating", "----:FMPS_Rating", "FMPS/Rating"),
    (["7.0"], "fmps_playcount", "FMPS_PLAYCOUNT", "TXXX:FMPS_Playcount", "----:FMPS_Playcount",
     "FMPS/Playcount"),
]  # fmt: skip
COLUMN_BY_SUFFIX = {
    "flac": 1,
    "opus": 1,
    "ogg": 1,
    "wv": 2,
    "mp3": 3,
    "wav": 3,
    "aiff": 3,
    "m4a": 4,
    "wma": 5,
}
CONTEXT = WorkerContext()


def probe_path(path):
    file = FileVersion(os.fsencode(path), compute_stat_signature(os.stat(path)))
    return probe_file(CONTEXT, file, False)


def read_description(path):
    return probe_path(path).spans[0].description


def write_tag(tags, name, values):
    if isinstance(tags, id3.ID3):
        frame, _, description = name.partition(":")
        tags.add(id3.Frames[frame](encoding=1, text=values, desc=description))
    elif name.startswith("----"):
        tags[f"----:com.apple.iTunes:{name[5:]}"] = [
            MP4FreeForm(value.encode()) for value in values
        ]
    elif name in ("trkn", "disk"):
        tags[name] = [tuple(map(int, values[0].split("/")))]
    else:
        tags[name] = [int(values[0])] if name == "tmpo" else values


def create_tagged_file(path, **options):
    if path.suffix == ".ogg":
        soundfile.write(path, synthesize_track("piano", 0, 1.2), SYNTHESIS_RATE)
    else:
        write_song(path, 1, 1.2, **options)
    if (file := mutagen.File(path)).tags is None:
        file.add_tags()
    return file


def append_id3v1_tag(path, title):
    fields = b"".join(text.encode("latin-1").ljust(30, b"\0") for text in (title, "Café", ""))
    path.write_bytes(path.read_bytes() + b"TAG" + fields + b"1999" + bytes(30) + b"\x11")


@pytest.mark.parametrize("suffix", COLUMN_BY_SUFFIX)
def test_every_field_is_read(tmp_path, suffix):
    file = create_tagged_file(tmp_path / f"a.{suffix}")
    for field in FIELDS:
        write_tag(file.tags, field[COLUMN_BY_SUFFIX[suffix]], field[0])
    file.save()
    assert read_description(tmp_path / f"a.{suffix}") == EXPECTED


@pytest.mark.parametrize("suffix", COLUMN_BY_SUFFIX)
def test_several_artist_values(tmp_path, suffix):
    file = create_tagged_file(tmp_path / f"a.{suffix}")
    write_tag(file.tags, FIELDS[0][COLUMN_BY_SUFFIX[suffix]], ARTISTS)
    file.save()
    assert read_description(tmp_path / f"a.{suffix}").artists == tuple(ARTISTS)


def test_id3_version_3_as_picard_writes_it(tmp_path):
    file = create_tagged_file(tmp_path / "a.mp3")
    for values, _, _, name, *_ in FIELDS[:2]:
        write_tag(file.tags, name, values)
    file.tags.update_to_v23()
    write_tag(file.tags, "TCON", ["(9)(138)Viking Metal"])
    file.save(v2_version=3)
    description = read_description(tmp_path / "a.mp3")
    assert (description.artist, description.artists) == (CREDIT, tuple(ARTISTS))
    assert {tag for tag, _ in description.labels} == {"metal", "black metal", "viking metal"}


def test_mp3_falls_back_to_id3v1_and_apev2(tmp_path):
    for name in "ab":
        file = create_tagged_file(tmp_path / f"{name}.mp3")
        write_tag(file.tags, "TXXX:replaygain_track_gain", ["-3 dB"])
        file.save()
    append_id3v1_tag(tmp_path / "a.mp3", "Été")
    (ape := APEv2()).update({"Title": "Tune"})
    ape.save(tmp_path / "b.mp3")
    assert [read_description(tmp_path / f"{name}.mp3").title for name in "ab"] == ["Été", "Tune"]


def test_wav_id3_takes_precedence_over_info(tmp_path):
    path = write_song(tmp_path / "a.wav", 1, 1.2, {"title": "XtX"})
    path.write_bytes(path.read_bytes().replace(b"XtX", "Été".encode("latin-1")))
    assert read_description(path).title == "Été"
    (file := mutagen.File(path)).add_tags()
    write_tag(file.tags, "TIT2", ["New"])
    file.save()
    assert read_description(path).title == "New"


@pytest.mark.parametrize(
    ("encoding", "artist", "title"),
    [
        ("utf-8", "Björk", "夜の海"),
        ("cp1252", "Björk", "Café de l’été"),
        ("cp1251", "Кино", "Звезда по имени Солнце"),
        ("shift_jis", "坂本", "戦場のメリークリスマス"),
    ],
)
def test_wav_info_is_decoded_in_its_detected_encoding(tmp_path, encoding, artist, title):
    encoded = {"artist": artist.encode(encoding), "title": title.encode(encoding)}
    placeholders = {name: name[0].upper() * len(value) for name, value in encoded.items()}
    path = write_song(tmp_path / "a.wav", 1, 1.2, placeholders)
    for name, value in encoded.items():
        path.write_bytes(path.read_bytes().replace(placeholders[name].encode(), value, 1))
    assert (read_description(path).artist, read_description(path).title) == (artist, title)


def test_matroska_tags_are_read(tmp_path):
    tags = {"ARTIST": "A", "DATE_RELEASED": "1999", "GENRE": "Rock; Jazz", "title": "T"}
    description = read_description(write_song(tmp_path / "a.mka", 1, 1.2, tags, codec="flac"))
    assert (description.artist, description.year, description.title, len(description.labels)) == (
        "A",
        1999,
        "T",
        2,
    )


@pytest.mark.parametrize(
    ("fields", "artists"),
    [
        ({"artist": "A feat. B"}, ("A", "B")),
        ({"artist": "A (ft. B)"}, ("A", "B")),
        ({"artist": "A", "title": "Tune (feat. B)"}, ("A", "B")),
        ({"artist": "A;B"}, ("A", "B")),
        ({"artist": "Salt & Pepper"}, ("Salt & Pepper",)),
        ({"artist": "AC/DC"}, ("AC/DC",)),
        ({"artist": "Little Feat"}, ("Little Feat",)),
        ({"artist": "Earth, Wind & Fire"}, ("Earth, Wind & Fire",)),
        ({"artist": "A", "author": "B"}, ("A",)),
    ],
)
def test_artist_credits_are_split(fields, artists):
    assert parse_metadata(fields).artists == artists


def test_compilation_sets_album_artist_and_date_overrides_year():
    description = parse_metadata(
        {"artist": "A", "compilation": "1", "date": "1999", "year": "2005"}
    )
    assert (description.album_artist, description.year) == ("Various Artists", 1999)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        *[(text, "F# minor") for text in ("F#m +50", "11A (F♯m)", "11A - F#m", "F♯m/G♭m")],
        *[(text, "F# minor") for text in ("11A F#m", "fis-Moll", "o; F#m", "fa dièse mineur")],
        *[(text, "A minor") for text in ("A-Moll", "A:min", "Am-12", "la minore", "AMIN")],
        *[("F#M", "F# major"), ("B-Dur", "Bb major"), ("h-Moll", "B minor")],
        *[("Es-Dur", "Eb major"), ("Bbm", "Bb minor"), ("B", "B major")],
        *[(text, None) for text in ("N/A", "A song", "C dorian", "do", "13A")],
    ],
)
def test_key_tags_are_parsed(text, key):
    assert dict(parse_metadata({"initialkey": text}).facts).get("key") == key


@pytest.mark.parametrize(
    ("fields", "bpm"),
    [
        ({"bpm": "128bpm"}, 128),
        ({"bpm": "0141"}, 141),
        ({"bpm": ["0", "97,5"]}, 97.5),
        ({"bpm": "0", "tempo": "90"}, 90),
        ({"bpm": "1280"}, None),
    ],
)
def test_first_valid_tempo_is_used(fields, bpm):
    assert dict(parse_metadata(fields).facts).get("bpm") == bpm


@pytest.mark.parametrize(
    ("frames", "tags"),
    [
        ({"TIT1": "Symphony No. 5 in C minor, Op. 67"}, []),
        ({"TIT1": "Eine kleine Nachtmusik, K. 525"}, []),
        ({"TIT1": "The Planets", "TIT2": "The Planets: Mars"}, []),
        ({"TIT1": "The Planets", "MVNM": "Mars"}, []),
        ({"TIT1": "The Planets", "GRP1": "Evening"}, ["evening"]),
        ({"TIT1": "Live, Top 40", "TIT2": "Live Forever"}, ["live", "top 40"]),
    ],
)
def test_work_is_no_grouping(tmp_path, frames, tags):
    file = create_tagged_file(tmp_path / "a.mp3")
    for name, text in frames.items():
        write_tag(file.tags, name, [text])
    file.save()
    assert [tag for tag, _ in read_description(tmp_path / "a.mp3").labels] == tags


def test_popularimeter_scales_and_play_counter(tmp_path):
    file = create_tagged_file(tmp_path / "a.mp3")
    file.tags.add(id3.PCNT(count=9))
    for scale in ((0, 1, 64, 128, 196, 255), range(0, 256, 51)):
        for stars, rating in enumerate(scale):
            file.tags.add(id3.POPM(email="a", rating=rating, count=0))
            file.save()
            description = read_description(tmp_path / "a.mp3")
            assert (description.rating, description.play_count) == (stars or None, 9)


@pytest.mark.parametrize(
    ("suffix", "name", "stars_by_text"),
    [
        ("flac", "RATING", {"1": 1, "4.5": 5, "0.6": 3, "8": 4, "20": 1, "100": 5, "0": None}),
        ("flac", "RATING", {"10": None, "PG-13": None, "-1": None, "nan": None}),
        ("flac", "RATING:a@example.org", {"1": 5, "0.2": 1}),
        ("m4a", "rate", {"60": 3}),
        ("wma", "WM/SharedUserRating", {0: None, 1: 1, 25: 2, 50: 3, 75: 4, 99: 5}),
    ],
)
def test_rating_scales(tmp_path, suffix, name, stars_by_text):
    file = create_tagged_file(path := tmp_path / f"a.{suffix}")
    for text, stars in stars_by_text.items():
        write_tag(file.tags, name, [text])
        file.save()
        assert read_description(path).rating == stars, text


@pytest.mark.parametrize(
    ("suffix", "codec", "lossless"),
    [
        *[("flac", "flac", True), ("wav", "pcm", True), ("wv", "wavpack", True)],
        *[("mp3", "mp3", False), ("m4a", "aac", False), ("opus", "opus", False)],
        *[("ogg", "vorbis", False), ("wma", "wma", False)],
    ],
)
def test_encoding_is_read(tmp_path, suffix, codec, lossless):
    create_tagged_file(path := tmp_path / f"a.{suffix}")
    encoding = probe_path(path).encoding
    assert (encoding.codec, encoding.lossless) == (codec, lossless)
    assert encoding.bit_rate == pytest.approx(8 * path.stat().st_size / 1.2, rel=0.5)


@pytest.mark.parametrize("suffix", ["flac", "mp3", "wv"])
def test_bit_rate_excludes_cover_art(tmp_path, suffix):
    file = create_tagged_file(path := tmp_path / f"a.{suffix}")
    expected = probe_path(path).encoding.bit_rate
    (picture := Picture()).data = bytes(500_000)
    if suffix == "flac":
        file.add_picture(picture)
    elif suffix == "mp3":
        file.tags.add(id3.APIC(mime="image/png", data=picture.data))
    else:
        file.tags["Cover Art (Front)"] = b"a.png\0" + picture.data
    file.save()
    assert probe_path(path).encoding.bit_rate == pytest.approx(expected, rel=0.02)


def test_tracker_module_is_an_unsupported_format(tmp_path):
    header = b"Tune".ljust(950, b"\0") + b"\x01\x7f" + bytes(128) + b"M.K."
    (tmp_path / "a.mod").write_bytes(header + bytes(1024))
    with pytest.raises(UnreadableError, match="unsupported format"):
        probe_path(tmp_path / "a.mod")
