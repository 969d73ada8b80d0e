from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz import fuzz

from timbrel.formats.text_normalization import get_match_key, split_words
from timbrel.search.grammar.lookup import MAX_ENCODER_CALLS, MAX_PARTIAL_NAME_CALLS, Name
from timbrel.search.grammar.parser import MAX_TAG_COUNT, parse_query
from timbrel.search.grammar.phrases import (
    Ignored,
    KeyMeaning,
    NameMeaning,
    RangeMeaning,
    TagMeaning,
)
from timbrel.search.grammar.word_lists import FUNCTION_WORDS
from timbrel.tagging.lexicon import load_lexicon

TAGS = ["acoustic guitar", "live", "hip-hop", "r&b", "pop/rock", "indie sleaze", "late night"]
DEFINITIONS = {"cooking": "funk, -sad", "jog": "fast 150 bpm", "loop": "loop x"}
ARTISTS = [
    *("Willie Nelson", "Ella Fitzgerald", "Diana Krall", "John Coltrane", "The Beatles", "Queen"),
    *("Rain", "Heart", "Daft Punk", "Beach House", "The Who", "No Doubt", "Earth, Wind & Fire"),
    *("Pharrell Williams", "Miles Davis", "AC/DC", "R.E.M.", "Björk", "The 1975", "The Killers"),
]
NAMES = [
    *(Name("artist", artist, 10) for artist in ARTISTS),
    Name("composer", "Johann Sebastian Bach", 30),
    Name("album", "Jazz", 13, ("Queen",)),
    Name("album", "Kind of Blue", 5, ("Miles Davis",)),
    Name("track", "Happy", 1, ("Pharrell Williams",)),
    *(Name("track", title, 1) for title in ("Something", "Let It Be", "Sunday Morning", "1999")),
]


def get_name_key(text):
    return get_match_key(text.casefold().removeprefix("the "))


class InMemoryLookup:
    def __init__(self, tags=TAGS, definitions=DEFINITIONS, encoded=(), unscorable=(), words=()):
        self.lexicon = load_lexicon()
        self.tags = {get_match_key(tag): tag for tag in tags}
        self.get_definition, self.find_library_tag = definitions.get, self.tags.get
        self.encoded, self.unscorable, self.words = encoded, unscorable, words
        self.parts = {word for tag in tags for word in split_words(tag)}
        self.names = {get_name_key(name.name): [name] for name in NAMES}
        self.call_counts = Counter()

    def can_score(self, entry):
        return entry.name not in self.unscorable

    def is_part_of_library_tag(self, key):
        return key in self.parts

    def has_word(self, key):
        return key in self.words

    def find_names(self, text):
        self.call_counts["find_names"] += 1
        return self.names.get(get_name_key(text), [])

    def find_partial_names(self, text):
        self.call_counts["find_partial_names"] += 1
        return [
            name
            for name in NAMES
            if name.type in ("artist", "composer")
            and (
                set(split_words(text)) <= set(split_words(name.name))
                or fuzz.ratio(text.lower(), name.name.lower()) > 80
            )
        ]

    def list_library_tags(self):
        return list(self.tags.values())

    def map_phrase(self, text):
        self.call_counts["map_phrase"] += 1
        return text in self.encoded


def format_phrase(phrase):
    """Return `phrase` with the prefixes | (or), - (negated), > (more), < (less) and ~ (seed)."""
    prefix = "|" * phrase.is_alternative + "-" * phrase.negated
    prefix += {"normal": "", "more": ">", "less": "<"}[phrase.degree]
    match phrase.meaning:
        case TagMeaning(name=name):
            return prefix + name
        case NameMeaning(name_type, name, is_seed, artist):
            return f"{prefix}{'~' * is_seed}{name_type}:{name}" + (f"/{artist}" if artist else "")
        case RangeMeaning(field, low, high):
            bounds = ("" if bound is None else f"{bound:g}" for bound in (low, high))
            return f"{prefix}{field}:{'..'.join(bounds)}"
        case KeyMeaning(key, mode):
            return f"{prefix}key:{key or mode}"
        case Ignored(reason):
            return f"{prefix}{reason}:{phrase.text[phrase.term_start - phrase.start :]}"


def format_query(text, has_seeds=False, **options):
    phrases = parse_query(text, InMemoryLookup(**options), has_seeds=has_seeds)
    parts = [part for phrase in phrases for part in phrase.expansion or (phrase,)]
    return "; ".join(map(format_phrase, parts))


def parse_cases(table):
    """Return the (query, expected) pairs in the lines of `table`."""
    return [tuple(map(str.strip, line.split("=>"))) for line in table.strip().splitlines()]


TAG_CASES = """
    mellow Acoustic  guitar -live => mellow; acoustic guitar; -live
    acoustic, guitar => acoustic; guitar
    -"acoustic guitar" mellow => -acoustic guitar; mellow
    -acoustic guitar mellow => -acoustic guitar; mellow
    rock - jazz => rock; -jazz
    hip hop R&B pop/rock => hip-hop; r&b; pop/rock
    HipHop, r and b => hip-hop; r&b
    rap, rnb => hip-hop; r&b
    female vocal jazz => female vocal; jazz
    sad songs with violins => sad; violin
    jazzy music without drums => jazzy; -drums
    no vocals => instrumental
    something relaxing for dinner => relaxing; dinner
    sleaze => sleaze
    cooking => funk; -sad
    -cooking => -funk; sad
    jog => fast; bpm:145.5..154.5
    not jog => -fast
    loop, jazz => recursive_definition:loop; jazz
    drum n bass => drum and bass
    give me a live album => live
    please play some music =>
    upbeat music for cleaning the house => upbeat; cleaning
    a house track => house
    house => house
    rockish => rock
    music to work out to => workout
    I love jazz => jazz
    Hi! I still need something mellow, I am close to giving up => mellow
"""
MODIFIER_CASES = """
    rock but not metal => rock; -metal
    rock or jazz => rock; |jazz
    jazz that isn't slow => jazz; -slow
    not too loud, no vocals => <loud; instrumental
    nothing too heavy => -heavy
    non-electronic jazz => -electronic; jazz
    drum-free jazz => -drums; jazz
    anything but country => -country
    nothing but piano => piano
    I hate metal and punk but I like folk => -metal; -punk; folk
    I don't want any drums. Piano please => -drums; piano
    no drums or guitar => -drums; -guitar
    no drums, guitar or piano => -drums; -guitar; -piano
    no drums, piano => -drums; piano
    no drums, jazz or blues => -drums; jazz; |blues
    no vocals or drums => instrumental; -drums
    without drums and slow => -drums; slow
    neither sad nor slow => -sad; -slow
    no zorblax drums => -unknown:zorblax; -drums
    not sure, maybe jazz => jazz
    but slower => >slow
    less vocals, more piano => <vocal; >piano
    too slow => <slow
    I want piano too, and guitar => piano; guitar
"""
FACT_CASES = """
    rock from 1995 => rock; year:1995..1995
    1990-1999 => year:1990..1999
    1990 - 1999 => year:1990..1999
    1998-03 => year:1998..2003
    2010s => year:2010..2019
    the early '80s => year:1980..1983
    mid-to-late seventies => year:1973..1979
    late 70s to early 80s => year:1976..1983
    70s and 90s => year:1970..1979; |year:1990..1999
    before 1970 => year:..1969
    after the 80s => year:1990..
    since 2015 => year:2015..
    2015 2016 era => year:2015..2016
    not from the 80's => -year:1980..1989
    rock 100 bpm => rock; bpm:97..103
    120-130bpm => bpm:120..130
    between 90 and 110 BPM => bpm:90..110
    under 100 bpm => bpm:..100
    140+ bpm => bpm:140..
    no longer than 3:30 => duration:..210
    under three minutes => duration:..180
    over an hour => duration:3600..
    30 seconds to 2 minutes => duration:30..120
    long songs => duration:420..
    short punk songs => duration:..180; punk
    piano in A minor => piano; key:A minor
    in a minor key => key:minor
    B flat major => key:Bb major
    blues in E => blues; key:E major
    １２０ bpm => bpm:116.4..123.6
    30 minutes of jazz => unknown:30 minutes; jazz
    11A => key:F# minor
    F#m => key:F# minor
"""
TYPO_CASES = """
    paino => piano
    accoustic guitar => acoustic guitar
    heavy metl => heavy metal
    bosa nova => bossa nova
    somthing similiar to Queen => ~artist:Queen
    sleeze => sleaze
    diana => artist:Diana Krall
    indiana => unknown:indiana
    metallica => unknown:metallica
    fork => unknown:fork
"""
NAME_CASES = """
    Willie Nelson => artist:Willie Nelson
    willy nelson => artist:Willie Nelson
    songs by Ella Fitzgerald => artist:Ella Fitzgerald
    something by the beatles => artist:The Beatles
    like Diana Krall but calmer => ~artist:Diana Krall; >calm
    in the style of coltrane => ~artist:John Coltrane
    like Queen, Heart or bjork => ~artist:Queen; ~artist:Heart; |~artist:Björk
    jazz, not like Diana Krall => jazz; -~artist:Diana Krall
    jazz without Coltrane => jazz; -artist:John Coltrane
    Queen-esque => ~artist:Queen
    I love Daft Punk. Anything like them? => ~artist:Daft Punk
    slow bach => slow; composer:Johann Sebastian Bach
    Bach's cello music => composer:Johann Sebastian Bach; cello
    earth, wind & fire => artist:Earth, Wind & Fire
    ac/dc or R.E.M. => artist:AC/DC; |artist:R.E.M.
    Beatles from 1965 => artist:The Beatles; year:1965..1965
    the killers => artist:The Killers
    play the who => artist:The Who
    like coltrane calmer => ~artist:John Coltrane; >calm
    like bach piano => ~composer:Johann Sebastian Bach; piano
    🎸 => unknown:🎸
    the who => artist:The Who
    no doubt => artist:No Doubt
    The 1975 => artist:The 1975
    beach house => artist:Beach House
    kind of blue => album:Kind of Blue
    Miles Davis - Kind of Blue => artist:Miles Davis; album:Kind of Blue
    let it be by the beatles => track:Let It Be/The Beatles
    like Happy by Pharrell => ~track:Happy/Pharrell Williams
    jazz by Queen => album:Jazz/Queen
    jazz by Miles Davis => jazz; artist:Miles Davis
    Happy Jazz => happy; jazz
    rain => rain
    1999 => year:1999..1999
    like Rain => ~artist:Rain
    the album jazz => album:Jazz
    the song happy => track:Happy
    "Happy" => track:Happy
    "happy" => happy
    "willie nelson" => artist:Willie Nelson
    I like jazz => jazz
    something like jazz => jazz
    like a sad piano => sad; piano
    sad songs for my heart => sad; unknown:heart
    like Happy Mondays but slower => unknown_name:Happy Mondays; >slow
    like tangerine dream with piano => unknown_name:tangerine dream; piano
    like sad summer by queen => unknown_name:sad summer; ~artist:Queen
    like Rain Tree Crow => unknown_name:Rain Tree Crow
    songs by Dark Tranquillity => unknown_name:Dark Tranquillity
    like Sad Zorblax by Queen => unknown_name:Sad Zorblax; ~artist:Queen
"""
ALL_CASES = [
    case
    for table in (TAG_CASES, MODIFIER_CASES, FACT_CASES, TYPO_CASES, NAME_CASES)
    for case in parse_cases(table)
]


@pytest.mark.parametrize(("query", "expected"), ALL_CASES)
def test_query_has_expected_phrases(query, expected):
    assert format_query(query) == expected


@pytest.mark.parametrize(
    "tag", ["-ish", "loud, fast", "something", "no", "160 bpm", "80s", "op. 67", "c#", "★★★"]
)
def test_library_tag_outranks_the_grammar(tag):
    assert format_query(tag, tags=[tag]) == tag
    assert format_query(f'jazz -"{tag}"', tags=[tag]) == f"jazz; -{tag}"
    if "," not in tag and not tag.startswith("-"):
        assert format_query(f"jazz {tag} piano", tags=[tag]) == f"jazz; {tag}; piano"


def test_ordinary_noun_is_not_a_library_genre():
    assert format_query("cleaning the house", tags=["house"]) == "cleaning"


def test_aliases_refer_to_one_entry():
    phrases = parse_query("woman, female vocalists, female", InMemoryLookup())
    entries = [load_lexicon().get_entry(phrase.meaning.key).name for phrase in phrases]
    assert entries == ["female vocal"] * 3


def test_offsets_delimit_the_modifier_and_the_term():
    query = "Straße jazz, without any “Drums”, not too LOUD"
    phrases = parse_query(query, InMemoryLookup())[2:]
    assert [(phrase.text, query[phrase.term_start : phrase.term_stop]) for phrase in phrases] == [
        ("without any “Drums”", "“Drums”"),
        ("not too LOUD", "LOUD"),
    ]


def test_meanings_state_their_origin():
    lookup = InMemoryLookup(encoded=["zorblax quux"], words=["blorp"], unscorable=["saxophone"])
    phrases = parse_query("live, paino, blorp, jog, zorblax quux, saxophone, 1994", lookup)
    assert [phrase.meaning for phrase in phrases] == [
        TagMeaning("live", "live", "library"),
        TagMeaning("piano", "piano", "lexicon", corrected_from="paino"),
        TagMeaning("blorp", "blorp", "model"),
        TagMeaning("jog", "jog", "definition"),
        TagMeaning("zorblaxquux", "zorblax quux", "encoder"),
        Ignored("missing_model"),
        RangeMeaning("year", 1994, 1994, TagMeaning("1990s", "90s", "lexicon")),
    ]


def test_quoted_term_is_neither_corrected_nor_encoded():
    (phrase,) = parse_query('"melow"', InMemoryLookup(encoded=["melow"]))
    assert (phrase.meaning.reason, phrase.meaning.is_quoted) == ("unknown", True)
    assert phrase.meaning.suggestions[0] == "mellow"


def test_pronoun_refers_to_the_seeds_of_the_request():
    assert format_query("Queen songs like this") == "~artist:Queen"
    assert format_query("Queen songs like this", has_seeds=True) == "artist:Queen"


def test_tags_past_the_limit_are_ignored():
    phrases = parse_query("jazz, " * (MAX_TAG_COUNT + 1), InMemoryLookup())
    assert all(isinstance(phrase.meaning, TagMeaning) for phrase in phrases[:-1])
    assert phrases[-1].meaning == Ignored("too_many_tags")


def test_lookup_count_is_bounded():
    lookup = InMemoryLookup()
    parse_query(", ".join(f"like zq{index}x with qz {index}" for index in range(90)), lookup)
    assert lookup.call_counts["find_partial_names"] == MAX_PARTIAL_NAME_CALLS
    assert lookup.call_counts["map_phrase"] == MAX_ENCODER_CALLS
    assert lookup.call_counts["find_names"] <= 10 * 5 * 90  # ten for each word


def test_every_lexicon_phrase_is_understood():
    lookup = InMemoryLookup(tags=[], definitions={})
    lookup.names = {}
    misread = [
        text
        for text in lookup.lexicon.phrases.values()
        if not (text in FUNCTION_WORDS and lookup.lexicon.find_match(text).is_ordinary_word)
        and [type(phrase.meaning) for phrase in parse_query(text, lookup)]
        not in ([TagMeaning], [RangeMeaning], [KeyMeaning])
    ]
    assert misread == []


@given(st.dictionaries(st.sampled_from(TAGS), st.booleans(), min_size=1), st.booleans())
def test_list_of_library_tags_gives_those_tags(is_negated_by_tag, is_quoted):
    quote, expected = '"' * is_quoted, list(is_negated_by_tag.items())
    query = ", ".join(f"{'-' * is_negated}{quote}{tag}{quote}" for tag, is_negated in expected)
    phrases = parse_query(query, InMemoryLookup())
    assert [(phrase.meaning.name, phrase.negated) for phrase in phrases] == expected


FRAGMENTS = sorted({word for query, _ in ALL_CASES for word in query.split()} | set('",;.\n\0 -/'))


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5)), st.sampled_from([" ", "", "-"]))
def test_phrases_of_any_text_are_ordered_slices(fragments, separator):
    text = separator.join(fragments)
    phrases = parse_query(text, InMemoryLookup())
    for phrase in phrases:
        assert 0 <= phrase.start <= phrase.term_start < phrase.term_stop <= phrase.stop <= len(text)
        assert phrase.text == text[phrase.start : phrase.stop]
        assert not (phrase.negated and (phrase.is_alternative or phrase.degree != "normal"))
    assert all(first.stop <= second.start for first, second in pairwise(phrases))


@given(st.lists(st.sampled_from([query for query, _ in ALL_CASES]), max_size=5))
def test_tag_is_understood_after_any_sentences(sentences):
    phrase = parse_query("; ".join([*sentences, "shoegaze"]), InMemoryLookup())[-1]
    assert format_phrase(phrase) == "shoegaze"
