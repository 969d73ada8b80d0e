"""The rules that exclude files and directories from a scan by name."""

import fnmatch
import os
import re
from collections.abc import Iterable

MARKER_FILE_NAMES = frozenset({b".nomedia", b".notmusic"})
_DEFAULT_IGNORE_PATTERNS = (
    *("._*", ".AppleDouble", "__MACOSX", "@eaDir", ".@__thumb", ".git", "lost+found"),
    *("$RECYCLE.BIN", "RECYCLER", "#recycle", "@Recycle", ".recycle", ".Trash", ".Trash-*"),
    *(".Trashes", "#snapshot", ".snapshot", ".snapshots", ".zfs", ".stversions"),
    *("@Recently-Snapshot", "@sharesnap", "~snapshot", ".@upload_cache", ".@__qini"),
    "System Volume Information",
)
_AUDIO_EXTENSIONS = frozenset(
    b"3g2 3gp aa aac aax ac3 aif aifc aiff alac amr ape au caf dff dsf dts eac3 flac m4a m4b m4p "
    b"mka mp2 mp3 mpc ofr ofs oga ogg oggflac opus ra shn spx tak tta w64 wav wma wv "
    b"it mod s3m xm mid midi".split()
)
NON_AUDIO_EXTENSIONS = frozenset(
    b"bmp gif heic ico jpeg jpg png psd svg tif tiff webp "
    b"accurip csv cue doc docx ffp htm html ini json log lrc md md5 nfo pdf py rtf sfv srt toml "
    b"torrent tsv txt url xml yaml yml m3u m3u8 pls wpl xspf "
    b"7z bz2 db dll ds_store exe gz iso npy npz rar sqlite tar wvc xz zip "
    b"!qb !ut crdownload download part partial tmp".split()
)
"""Files with these extensions are never probed. All others are, since audio is often misnamed."""


def has_audio_extension(path: bytes) -> bool:
    """Return whether `path` has an audio extension, so that a failure to read it is reported."""
    return path.rpartition(b".")[2].lower() in _AUDIO_EXTENSIONS


class IgnorePatterns:
    """Case-insensitive glob patterns. One with a "/" matches a path's suffix; others, a name."""

    def __init__(self, patterns: Iterable[str]) -> None:
        patterns = [pattern.rstrip("/") for pattern in patterns]
        name_globs = [pattern for pattern in patterns if "/" not in pattern]
        path_globs = [
            pattern if pattern[0] == "/" else f"*/{pattern}"
            for pattern in patterns
            if "/" in pattern
        ]
        self.match_name = _compile_globs([*_DEFAULT_IGNORE_PATTERNS, *name_globs]).match
        self.match_path = _compile_globs(path_globs).match if path_globs else None


def _compile_globs(patterns: list[str]) -> re.Pattern[bytes]:
    regex = "|".join(map(fnmatch.translate, patterns))
    # A lookahead rejects most names by their first character, without trying every pattern.
    first_characters = "".join({pattern[0] for pattern in patterns})
    if first_characters.isascii() and not set(first_characters) & set("*?["):
        regex = f"(?=[{re.escape(first_characters)}])(?:{regex})"
    return re.compile(os.fsencode(regex), re.IGNORECASE)
