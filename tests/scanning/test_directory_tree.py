from timbrel.scanning.directory_reader import WriteDebouncer
from timbrel.scanning.directory_tree import DirectoryTree
from timbrel.scanning.file_filters import IgnorePatterns


def test_recursive_hints_for_a_whole_tree_read_each_directory_once(music_directory):
    directories = [music_directory.joinpath(*"d" * depth) for depth in range(6)]
    directories[-1].mkdir(parents=True)
    visited = []
    # The inner root is excluded from the outer root's walk, so its hint must not be dropped.
    roots = [bytes(music_directory), bytes(directories[3])]
    tree = DirectoryTree(
        roots,
        b"",
        IgnorePatterns([]),
        WriteDebouncer(0),
        lambda directory: visited.append(directory) or set(),
    )
    list(tree.walk_all())
    visited.clear()
    list(tree.walk_hinted(dict.fromkeys(map(bytes, directories), True)))
    assert sorted(visited) == list(map(bytes, directories))
