"""Whether altered copies of a track retrieve the original, and whether `duplicates` groups them.

python benchmarks/robustness.py MUSIC CLIPS SCRATCH
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import find_music_files, print_row, run_daemon, transcode_file, wait_for_status

TRACK_COUNT, CLIP_COUNT = 20, 100
CHANGES = {
    "MP3 at 96 kbit/s": ("mp3", {"bit_rate": 96_000}),
    "AAC at 96 kbit/s": ("m4a", {"bit_rate": 96_000}),
    "Opus at 96 kbit/s": ("opus", {"bit_rate": 96_000}),
    "12 dB quieter": ("flac", {"filters": [("volume", "-12dB")]}),
    "resampled to 32 kHz": ("flac", {"rate": 32_000}),
    "5 s of silence first": ("flac", {"filters": [("adelay", "5000:all=1")]}),
    "loudnorm": ("mp3", {"filters": [("loudnorm",), ("aresample", "44100")], "bit_rate": 128_000}),
}


def write_altered_copies(sources, directory):
    """Write altered `sources` to `directory`, and map each copy to its source and change name."""
    copies = {}
    with ProcessPoolExecutor() as pool:
        jobs = []
        for change_index, (name, (suffix, options)) in enumerate(CHANGES.items()):
            for source_index, source in enumerate(sources):
                target = directory / f"{change_index}-{source_index}.{suffix}"
                copies[target] = (source, name)
                if not target.exists():
                    jobs.append(pool.submit(transcode_file, source, target, **options))
        for job in jobs:
            job.result()
    return copies


def print_nearest_accuracy(client, copies, groups_by_path):
    print_row("change", "copies", "nearest is the original")
    for name in CHANGES:
        # The library contains a few recordings twice, and either copy is correct.
        hits = [
            Path(client.similar([copy], 1)[0]["path"]) in groups_by_path.get(source, [source])
            for copy, (source, change) in copies.items()
            if change == name
        ]
        print_row(name, len(hits), f"{sum(hits) / len(hits):.1%}")


def get_duplicate_groups(client):
    """Return each path's group of duplicates."""
    duplicate_groups = [
        frozenset(Path(track["path"]) for track in group) for group in client.duplicates()
    ]
    return {path: group for group in duplicate_groups for path in group}


def print_mixed_groups(groups_by_path, get_original):
    """Print the groups whose originals are not all one file, for a person to check."""
    for group in set(groups_by_path.values()):
        if len({get_original(path).stat().st_size for path in group}) > 1:
            print(*sorted({get_original(path).name for path in group}))


def main(music, clips, scratch):
    sources = (
        find_music_files(music, min_seconds=30)[:TRACK_COUNT] + find_music_files(clips)[:CLIP_COUNT]
    )
    copies = write_altered_copies(sources, scratch / "altered")
    with run_daemon(music, clips, scratch=scratch) as (_, client):
        wait_for_status(client)
        client.request("prune", unavailable=True)
        print_nearest_accuracy(client, copies, get_duplicate_groups(client))
    with run_daemon(music, clips, scratch / "altered", scratch=scratch) as (_, client):
        wait_for_status(client)
        groups_by_path = get_duplicate_groups(client)
    print_row("change", "grouped with the original")
    for name in CHANGES:
        hits = [
            source in groups_by_path.get(copy, ())
            for copy, (source, change) in copies.items()
            if change == name
        ]
        print_row(name, f"{sum(hits) / len(hits):.1%}")
    print("Groups with more than one original:")
    print_mixed_groups(groups_by_path, lambda path: copies.get(path, (path,))[0])


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
