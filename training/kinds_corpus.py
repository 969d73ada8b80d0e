"""Make the labeled directories that the model of kinds is trained and tested on.

    python training/kinds_corpus.py PACKAGES OUTPUT

PACKAGES holds a directory for each Debian package named below, unpacked, with its .pk3 files
unzipped. The labels follow from the directory and name of each file in its package.
"""

import hashlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np

from augmentation import (
    change_speed,
    mix_signals,
    mix_with_distortion,
    synthesize_singing,
    write_with_random_channel,
)
from synthetic_sounds import synthesize_music, synthesize_noise
from timbrel.evaluation.synthesis import SYNTHESIS_RATE, write_audio

AUDIO_SUFFIXES = (".ogg", ".opus", ".mp3", ".wav", ".g722")
EXCLUDED_NAME_PARTS = (
    "beep",
    "tone",
    "silence",
    "monkeys",
    "disco",
    "jingle",
    "radiomessage",
    "news",
)
EXCLUDED_NAME_PARTS += (
    "alien",
    "wardrums",
    "wakawaka",
    "david4",
    "mmt1",
    "tonatiuh",
    "-x-",
    "wolf",
)
# For each source: its package, perhaps with a language, and patterns for its files.
# No source is in both the training and the test split.
SOURCES = {
    "train/music": {
        "wesnoth-1.16-music": "**/*",
        "ufoai-music": "**/*",
        "singularity-music": "**/*",
        "nexuiz-music": "**/*",
        "hedgewars-data": "**/Music/*",
        "supertux-data": "**/music/**/*",
        "hyperrogue-music": "**/music/*",
        "redeclipse-data": "**/music/*",
        "megaglest-data": "**/music/*",
        "lincity-ng-data": "**/music/**/*",
        **dict.fromkeys(("naev-data", "widelands-data", "flare-game"), "**/music/*"),
        "freedroidrpg-data": "**/music/*",
        **{f"fretsonfire-songs-{band}": "**/*" for band in ("muldjord", "sectoid")},
    },
    "test/music": {
        "warzone2100-music": "**/*",
        "drascula-music": "**/*",
        "asc-music": "**/*",
        "planetblupi-music-ogg": "**/*",
        "colobot-common-sounds": "**/music/*",
        "fillets-ng-data": "**/music/*",
    },
    "train/speech": {
        **{f"asterisk-core-sounds-{language}-g722": "**/*" for language in ("en", "fr", "it")},
        "fillets-ng-data-cs": "**/cs/*",
        "codec2-examples": "**/wav/v* **/wav/all.wav",
        **{
            f"tuxpaint-stamps-default {language}": f"**/*_desc_{language}.ogg"
            for language in ("be", "bg", "ca", "da", "el", "es", "fr", "ro")
        },
    },
    "test/speech": {
        "asterisk-core-sounds-ru-g722": "**/*",
        "asterisk-prompt-it-menardi-wav": "**/*",
        "fillets-ng-data-nl": "**/nl/*",
        "pocketsphinx-testdata": "**/librivox/* **/cards/*",
    },
    "train/noise": {
        "ufoai-sound": "**/ambience/*",
        "redeclipse-data": "**/ambience/* **/morph/rain* **/morph/storm* **/morph/wind*",
        "megaglest-data": "**/tilesets/*/sounds/*",
        "flare-game": "**/environment/*",
        "lincity-ng-data": "**/Trafic* **/Water[0-9]* **/SportsCroud* **/Fire[0-9]* **/RailTrain*",
    },
    "test/noise": {
        "scorched3d-data": "**/misc/birds* **/misc/frogs* **/misc/jet* **/misc/lava* **/misc/ocean*"
        " **/misc/rain* **/misc/thunder* **/misc/cheering* **/misc/city* **/misc/factory*",
        "minetest-data": "**/env_sounds_* **/fire_* **/default_furnace*",
        "lugaru-data": "**/DesertAmbient* **/Wind.* **/Fire.*",
        "wesnoth-1.16-data": "**/sounds/ambient/*",
        "supertux-data": "**/sounds/rain* **/sounds/lava* **/sounds/waterfall*",
    },
}
CLIP_SECONDS = 31
MAX_SPEECH_CLIPS = 70


def decode_file(path, start=0.0, seconds=600):
    with av.open(path, format="g722" if path.suffix == ".g722" else None) as container:
        if start:
            container.seek(int(start * av.time_base))
        resampler, chunks, remaining_samples = (
            av.AudioResampler("fltp", "mono", SYNTHESIS_RATE),
            [],
            seconds * SYNTHESIS_RATE,
        )
        for frame in container.decode(audio=0):
            chunks += [resampled.to_ndarray()[0] for resampled in resampler.resample(frame)]
            if (
                remaining_samples := remaining_samples - frame.samples * SYNTHESIS_RATE / frame.rate
            ) < 0:
                break
    return np.concatenate(chunks)


def list_source_files(packages, subset, package):
    """Return the audio files of `package` for `subset`, without byte-identical duplicates."""
    patterns, directory = SOURCES[subset][package].split(), packages / package.split()[0]
    paths = sorted({path for pattern in patterns for path in directory.glob(pattern)})
    usable_paths = [
        path
        for path in paths
        if path.suffix in AUDIO_SUFFIXES
        and not any(word in path.name for word in EXCLUDED_NAME_PARTS)
    ]
    if subset.endswith("music"):
        usable_paths = [path for path in usable_paths if path.stat().st_size > 300_000]
    return list({hashlib.md5(path.read_bytes()).digest(): path for path in usable_paths}.values())


def iter_music_clips(paths, rng):
    for path in paths:
        try:
            with av.open(path) as container:
                max_offset = max(0, container.duration / av.time_base / 2 - CLIP_SECONDS)
                middle = container.duration / av.time_base / 2
            for start in (0, middle):
                yield decode_file(path, start + rng.uniform(0, max_offset), CLIP_SECONDS)
        except av.FFmpegError, ValueError:
            continue


def iter_speech_clips(paths, rng, min_seconds=1.5, max_clips=MAX_SPEECH_CLIPS):
    """Join the utterances in `paths` into clips, each with its own typical pause length."""
    chunks, pause, clip_count = [], 0.3, 0
    for index in np.sort(rng.permutation(len(paths))[:700]):
        try:
            utterance = decode_file(paths[index])
        except av.FFmpegError, ValueError:
            continue
        if len(utterance) > min_seconds * SYNTHESIS_RATE:
            audible_indices = np.flatnonzero(np.abs(utterance) > 0.03 * np.abs(utterance).max())
            chunks += [
                utterance[audible_indices[0] : audible_indices[-1]],
                np.zeros(int(rng.uniform(0.3, 2) * pause * SYNTHESIS_RATE)),
            ]
        while sum(map(len, chunks)) > CLIP_SECONDS * SYNTHESIS_RATE and clip_count < max_clips:
            clip, *chunks = np.split(np.concatenate(chunks), [CLIP_SECONDS * SYNTHESIS_RATE])
            pause, clip_count = rng.uniform(0.03, 0.4), clip_count + 1
            yield clip


def iter_noise_clips(paths, rng):
    for path in paths:
        if len(samples := decode_file(path)) > 3.5 * SYNTHESIS_RATE:
            clips = np.array_split(samples, max(1, len(samples) // (CLIP_SECONDS * SYNTHESIS_RATE)))
            yield from (np.resize(clip, max(len(clip), 6 * SYNTHESIS_RATE)) for clip in clips)


def synthesize_songs(packages, clips, rng):
    """Return the styles that game music lacks: rap, singing and distorted mixes, from `clips`."""
    speakers = list(SOURCES["train/speech"])[:4]
    voices = [
        clip
        for package in speakers
        for clip in iter_speech_clips(
            list_source_files(packages, "train/speech", package)[rng.integers(9) :: 9], rng
        )
    ]
    song_clips = []
    for index, clip in enumerate(clips[::2]):
        voice = change_speed(voices[rng.integers(len(voices))], rng.uniform(0.8, 1.2))
        if index % 5 < 2:
            song_clips.append(mix_signals(clip, voice, rng.uniform(-3, 7)))
        elif index % 5 < 4:
            song_clips.append(
                mix_signals(synthesize_singing(voice, rng), clip, rng.choice([-60, -25, -15, -8]))
            )
        else:
            song_clips.append(mix_with_distortion(clip, clips[rng.integers(len(clips))], rng))
    return song_clips


def write_source(packages, output, subset, package):
    rng = np.random.default_rng(list(hashlib.md5(f"{subset}{package}".encode()).digest()))
    kind = subset.split("/")[1]
    iter_clips = {
        "music": iter_music_clips,
        "speech": iter_speech_clips,
        "noise": iter_noise_clips,
    }[kind]
    if package.startswith("tuxpaint"):  # each file has only a few words
        iter_clips = partial(iter_speech_clips, min_seconds=0.8, max_clips=12)
    clips = list(iter_clips(list_source_files(packages, subset, package), rng))
    if subset == "train/noise":  # noise is scarce, so add speed changes and mixtures
        varied = [change_speed(clip, rng.uniform(0.6, 1.6)) for clip in clips * 2]
        clips += varied + [
            mix_signals(clip, clips[rng.integers(len(clips))], -6) for clip in varied
        ]
    elif subset == "train/speech":
        clips += [change_speed(clip, rng.uniform(0.72, 1.2)) for clip in clips]
    elif subset == "train/music":
        clips += synthesize_songs(packages, clips, rng)
    for index, clip in enumerate(clips):
        write_with_random_channel(clip, output / subset / package / str(index), rng)
    print(subset, package, len(clips), flush=True)


def write_synthetic_clips(output):
    rng = np.random.default_rng(0)
    for kind, synthesize, count in (
        ("music", synthesize_music, 400),
        ("noise", synthesize_noise, 160),
    ):
        for index in range(count):
            clip, path = synthesize(rng), output / "train" / kind / "machines" / str(index)
            if index % 2:
                write_with_random_channel(clip, path, rng)
            else:
                write_audio(
                    path.with_suffix(".flac"), 0.5 * clip / np.abs(clip).max(), rate=SYNTHESIS_RATE
                )


if __name__ == "__main__":
    packages, output = map(Path, sys.argv[1:])
    with ProcessPoolExecutor() as pool:
        pairs = [(subset, package) for subset, sources in SOURCES.items() for package in sources]
        for job in [pool.submit(write_source, packages, output, *pair) for pair in pairs]:
            job.result()
    write_synthetic_clips(output)
