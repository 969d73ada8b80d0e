"""Parsing of track titles into the piece that they name and the qualifiers of its version."""

import re
from functools import lru_cache

from timbrel.formats.text_normalization import get_match_key, normalize_text, split_words


def _build_alternation(words: str) -> str:
    """Return a regular expression for any of `words`, as `split_words` normalizes them."""
    return f"(?:{'|'.join(split_words(words))})"


_VERSION_NOUN = _build_alternation(
    """version ver versión versão versione versie versjon versio wersja verze fassung версия
    mix remix rmx mixes mezcla remezcla микс ремикс edit reedit dub rework bootleg mashup vip
    remaster remastered remastering remasterisé remasterisée remasterizado remasterizada
    remasterizzato rimasterizzato ремастер edition edición édition edição edizione reissue
    session sessions sesión sessão recording rerecording rerecorded aufnahme neuaufnahme
    liveaufnahme liveversion akustikversion radioversion mitschnitt grabación gravação
    enregistrement registrazione запись demo démo maqueta демо outtake unplugged rehearsal"""
)
"""Words that make a qualifier of whatever precedes them, as in "Tiësto Remix"."""
_VERSION_ADJECTIVE = _build_alternation(
    """live vivo directo direct концерт концертная вживую canlı acoustic acústico acústica
    acoustique acustico acustica akustik akustisch акустика instrumental instrumentale strumentale
    инструментал acapella acappella cappella capella karaoke mono stereo explicit clean censored
    uncensored extended single radio album lp ep original alternate alternative alt bonus бонус
    deluxe unreleased previously inédit inédito stripped orchestral recorded mixed edited
    remixed digital digitally slowed reverb sped official lyric lyrics audio video hd hq studio"""
)
_FILLER = _build_alternation("a and ao dal en re up track titre pista faixa трек music master cut")
_LIVE = r"(?:recorded )?live|(?:en|ao|dal) vivo|en (?:directo?|concert|public)|na zywo|концерт"
_PREPOSITION = _build_alternation("at in from on with im aus bei à au aux en desde no na em в на")
_FEATURING = r"(?:feat|ft|featuring)"
_QUALIFIER_PATTERN = re.compile(
    rf"""(?:.*\ )?{_VERSION_NOUN}(?:\ (?:[0-9]+|{_VERSION_ADJECTIVE}))*
    | (?:[0-9]+\ )?{_VERSION_NOUN}\ .*(?<=[0-9])
    | (?:version|versao|versione|wersja|версия|remix|remastered|remixed\ by|mixed\ by)\ .+
    | (?=.*\b{_VERSION_ADJECTIVE}\b)(?:(?:{_VERSION_ADJECTIVE}|{_FILLER}|[0-9]+)\b\ ?)+
    | (?:{_LIVE}|unplugged|acoustic)(?:\ {_PREPOSITION}\ .+|\ .*[0-9]{{4}}.*)?
    | (?:{_VERSION_ADJECTIVE}\ )?take\ [0-9]+ | {_VERSION_ADJECTIVE}\ take
    | (?:{_FEATURING}|prod|duet\ with)\ .+
    | from\ .*\b(?:soundtrack|motion\ picture|film|movie|vault)\b.*
    | .*(?:ライブ|ライヴ|バージョン|ミックス|リマスター|版|现场|現場|伴奏|라이브|버전|리믹스)""",
    re.VERBOSE,
)
"""Matches a whole segment, so that "Live Forever" and "Take Me Home" are no qualifiers."""
_BRACKETED_QUALIFIER_PATTERN = re.compile(
    rf"(?:{_LIVE}|with|avec|con|mit|from|take|{_VERSION_NOUN}) .+|.+ (?:live|cover)"
)
"""Matches what is a qualifier in brackets, but may be a title after a dash."""
_SEGMENT_PATTERN = re.compile(
    r"[(\[{【]([^()\[\]{}【】]*)[)\]}】]|\s[-‐‑−|]+\s|\s-(?=\S.*-$)|[–—―~〜]|:\s"
    rf"|\s(?={_FEATURING}\.|featuring\s|ft\s|feat\s)"
)
_PART_PATTERN = re.compile(
    r"\b(?:part|pt|parte|partie|teil|часть|act|movement|mvt|no|nr|var|variation)"
    r" (?:[0-9]+|[ivx]+|one|two|three|four)\b|^[ivx]+\b(?= )|\breprise\b"
)
_GENERIC_WORD = _build_alternation(
    """allegro allegretto andante andantino adagio adagietto largo larghetto lento grave presto
    prestissimo vivace moderato maestoso scherzo rondo rondeau menuet menuetto minuet minuetto
    finale aria air recitative recitativo chorus chorale choral coro prelude preludio praeludium
    fugue fuga overture ouverture sinfonia allemande courante sarabande gigue gavotte bourrée
    siciliano siciliana romanze kyrie credo sanctus benedictus langsam lebhaft modéré lent vif
    intro introduction outro interlude interludio intermezzo skit prologue epilogue reprise
    movement variation variatio untitled unknown track audiotrack piste pista titel трек"""
)
_GENERIC_MODIFIER = _build_alternation(
    """ma non troppo molto assai poco un più con brio moto fuoco spirito e ed and di tempo alla
    quasi cantabile sostenuto espressivo grazioso agitato trio sehr très audio hidden bonus"""
)
_GENERIC_TITLE_PATTERN = re.compile(
    rf"(?=.*\b{_GENERIC_WORD}[0-9]*\b)"
    rf"(?:(?:{_GENERIC_WORD}[0-9]*|{_GENERIC_MODIFIER}|[0-9]+|[ivx]+)\b ?)+"
)
_WORK_PATTERN = re.compile(
    r"\b(?:op|opus|bwv|hwv|rv|kv|woo|hob|twv) ?(?:[0-9]|[ivx]+\b)|\w [kd] [0-9]{2,3}\b"
    r"|\b(?:symphon|sinfon|sonat|concert|konzert|quartet|quintet|suite|partita|cantat|симфони)"
    r"\w* (?:\w+ )*?(?:no|nr|n) ?[0-9]"
    r"|\w (?:in|en) (?:[a-h]|[a-h]?i?e?s|do|re|mi|fa|sol|la|si) (?:\w+ )?"
    r"(?:major|minor|dur|moll|majeur|mineur|maggiore|minore|mayor|menor)\b"
)


@lru_cache(maxsize=4096)
def get_song_key(title: str, artist_keys: tuple[str, ...] = ()) -> str | None:
    """Return the key that all versions of `title` share, or None if it identifies no piece.

    "Allegro" and "Track 3" identify none. A leading segment in `artist_keys` is dropped.
    """
    parts = _SEGMENT_PATTERN.split(normalize_text(title))
    # `split` puts bracketed text at the odd indexes.
    segments = [(part, index % 2) for index, part in enumerate(parts) if part and part.strip()]
    if len(segments) > 1 and get_match_key(segments[0][0]) in artist_keys:
        is_self_titled = _is_qualifier(*segments[1])
        segments = segments if is_self_titled else segments[1:]
    main_index = next((index for index, segment in enumerate(segments) if not segment[1]), 0)
    kept_segments = []
    for index, (segment, is_bracketed) in enumerate(segments):
        if index != main_index and _is_qualifier(segment, is_bracketed):
            kept_segments += _PART_PATTERN.findall(_join_words(segment))
        else:
            kept_segments.append(segment)
    name = " ".join(kept_segments)
    if _GENERIC_TITLE_PATTERN.fullmatch(_join_words(name)):
        return None
    return get_match_key(name) or None


def is_work_title(text: str) -> bool:
    """Return whether `text` names a classical work by its number, catalog number or key."""
    return bool(_WORK_PATTERN.search(_join_words(text)))


def _is_qualifier(segment: str, is_bracketed: int) -> bool:
    words = _join_words(segment)
    return bool(
        _QUALIFIER_PATTERN.fullmatch(words)
        or (is_bracketed and _BRACKETED_QUALIFIER_PATTERN.fullmatch(words))
    )


def _join_words(text: str) -> str:
    return " ".join(split_words(text))
