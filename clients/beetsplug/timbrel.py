"""Timbrel for beets: the queries `similar:` and `sounds:`, and tags, tempo and key as fields."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from itertools import batched
from optparse import Values
from typing import TYPE_CHECKING, Any, override

from beets import ui
from beets.dbcore import Model, types
from beets.dbcore.query import AndQuery, FieldQuery, OrQuery, ParsingError, Query
from beets.exceptions import UserError
from beets.library import Album, Item, Library, parse_query_parts, parse_query_string
from beets.plugins import BeetsPlugin

from timbrel.common.escaping import encode_path, to_printable
from timbrel.protocol import MAX_COUNT

if TYPE_CHECKING:
    from timbrel_client import Client, Filter, Track
    from timbrel_client.shapes import ReplyWarning

type Scores = dict[int, float]
"""Scores by the ID of an item or an album."""

_RANKED_TERM = re.compile("similar:|sounds:")
_MAX_SEEDS = 1000
_MAX_FILTER_DIRECTORIES = 100
_MAX_TAGS = 100
_UNFILTERED_DEPTH_FACTOR = 16
"""An unfiltered ranking grows to this multiple of `count`, before directory filters are used."""
_BATCH_SIZE = 1000


class TimbrelPlugin(BeetsPlugin):
    """Connects only when a query or the command needs the daemon, so beets works without one."""

    def __init__(self) -> None:
        super().__init__()
        self.config.add({"endpoint": "", "key": "", "count": 25})
        self.config.add({"threshold": 0.5, "predictions": 3, "fields": []})
        self._item_ranker = _Ranker(
            Item, self._open_client, partial(self._get_int_setting, "count", 1, MAX_COUNT)
        )
        self._album_ranker = _Ranker(
            Album, self._open_client, partial(self._get_int_setting, "count", 1, MAX_COUNT)
        )
        self._shown_warnings: set[str] = set()
        self.register_listener("library_opened", self._install_rankers)

        names = ("similar", "sounds")
        self.item_queries = dict.fromkeys(names, partial(_RankedQuery, self._item_ranker))
        self.album_queries = dict.fromkeys(names, partial(_RankedQuery, self._album_ranker))
        # A query cannot set the sort order, so the score is exposed as a field.
        self.template_fields["timbrel_score"] = self._item_ranker.get_score
        self.album_template_fields["timbrel_score"] = self._album_ranker.get_score

        self._tags_by_field = {
            "timbrel_" + re.sub(r"\W+", "_", tag): tag
            for tag in map(str.lower, self.config["fields"].as_str_seq(split=False))
        }
        if self._tags_by_field.keys() & {"timbrel_score", "timbrel_tags"}:
            raise UserError("timbrel: `fields` may not hold `score` or `tags`")
        self.item_types = {name: types.Float(3) for name in ["timbrel_score", *self._tags_by_field]}
        self.album_types = {"timbrel_score": types.Float(3)}

    @override
    def commands(self) -> list[ui.Subcommand]:
        command = ui.Subcommand("timbrel", help="store Timbrel's tags, tempo and key as fields")
        add_flag = partial(command.parser.add_option, action="store_true")
        add_flag("--bpm", help="also store the tempo, where bpm is empty")
        add_flag("--key", help="also store the key, where initial_key is empty")
        add_flag("-f", "--force", help="with --bpm or --key, replace what is there")
        command.func = self._store_fields
        return [command]

    def _install_rankers(self, lib: Library) -> None:
        # A beets query cannot see its sibling terms, and there is no event for a parsed query.
        lib.items = self._item_ranker.wrap_fetch(lib, lib.items)  # type: ignore[method-assign]
        lib.albums = self._album_ranker.wrap_fetch(lib, lib.albums)  # type: ignore[method-assign]

    def _get_int_setting(self, name: str, minimum: int, maximum: int) -> int:
        number: int = self.config[name].get(int)
        if not minimum <= number <= maximum:
            raise UserError(
                f"timbrel: `{name}` must be from {minimum} to {maximum:,}, not {number}"
            )
        return number

    @contextmanager
    def _open_client(self) -> Iterator[Client]:
        from timbrel_client import Client, ClientError  # lazy, or every `beet` would load ZeroMQ

        key = self.config["key"].as_filename() if self.config["key"].get() else None
        try:
            with Client(
                self.config["endpoint"].get() or None, key=key, on_warning=self._log_warning
            ) as client:
                yield client
        except ClientError as error:
            raise UserError(f"timbrel: {to_printable(error)}") from None

    def _log_warning(self, warning: ReplyWarning) -> None:
        # The only filters are the plugin's: the directories of items, which need not be indexed.
        if warning["code"] != "unmatched_filter" and warning["message"] not in self._shown_warnings:
            self._shown_warnings.add(warning["message"])
            self._log.warning("{}", to_printable(warning["message"]))

    def _store_fields(self, lib: Library, options: Values, query: list[str]) -> None:
        if options.force and not (options.bpm or options.key):
            raise UserError("timbrel: --force goes with --bpm or --key")
        max_predictions = self._get_int_setting("predictions", 0, _MAX_TAGS)
        items, tagged_count, tempo_count, key_count = list(lib.items(query)), 0, 0, 0
        with self._open_client() as client:
            for item, track in _fetch_analyses(client, items, max_predictions):
                item["timbrel_tags"] = "; ".join(self._select_tags(track, max_predictions))
                self._set_probabilities(client, item, track)
                if options.bpm and (bpm := track.get("bpm")):
                    tempo_count += _fill_field(item, "bpm", round(bpm), options.force)
                if options.key and (key := track.get("key")):
                    # Given "F# minor", beets would drop the sharp along with the space.
                    short_key = key.replace(" minor", "m").removesuffix(" major")
                    key_count += _fill_field(item, "initial_key", short_key, options.force)
                item.store()  # writes the database, not the file
                tagged_count += 1
        ui.print_(
            f"Items tagged: {tagged_count}. Not indexed by Timbrel: {len(items) - tagged_count}."
        )
        if options.bpm:
            ui.print_(f"Tempos stored: {tempo_count}.")
        if options.key:
            ui.print_(f"Keys stored: {key_count}.")

    def _select_tags(self, track: Track, max_predictions: int) -> list[str]:
        labels, threshold = track["labels"], self.config["threshold"].as_number()
        likely_tags = (
            verdict["tag"] for verdict in track["tags"] if verdict["probability"] >= threshold
        )
        return labels + [tag for tag in likely_tags if tag not in labels][:max_predictions]

    def _set_probabilities(self, client: Client, item: Item, track: Track) -> None:
        verdicts = client.annotate(track) if self._tags_by_field else []
        probabilities = {verdict["tag"]: verdict["probability"] for verdict in verdicts}
        for name, tag in self._tags_by_field.items():
            if tag in probabilities:
                item[name] = probabilities[tag]
            elif name in item.keys(with_album=False):
                del item[name]


def _fetch_analyses(
    client: Client, items: list[Item], prediction_count: int
) -> Iterator[tuple[Item, Track]]:
    """Yield each indexed item with the analysis of its first track."""
    for batch in batched(items, _BATCH_SIZE, strict=False):
        paths = _PathIndex({index: item.path for index, item in enumerate(batch)})
        tracks: dict[int, Track] = {}
        for directory_filter in paths.build_directory_filters(range(len(batch))):
            directory_tracks = client.tracks(state="indexed", filter=directory_filter)
            for track in sorted(directory_tracks, key=lambda track: track["start"]):
                for index in paths.find_file_ids(track):
                    tracks.setdefault(index, track)
        # The given tags may be the likeliest too, and must not displace the predictions.
        count = prediction_count + max(
            (len(track["labels"]) for track in tracks.values()), default=0
        )
        analyses = {
            track["id"]: track for track in client.analysis(tracks.values(), min(count, _MAX_TAGS))
        }
        yield from (
            (batch[index], analyses[track["id"]])
            for index, track in tracks.items()
            if track["id"] in analyses
        )


def _fill_field(item: Item, field: str, value: object, force: bool) -> bool:
    """Set `field` to `value` if it is empty or `force` is true. Return whether it changed."""
    previous_value, mtime = item[field], item.mtime
    if force or not previous_value:
        item[field] = value
        item.mtime = mtime  # beets has zeroed it, so `beet update` would put back the file's value
    return bool(item[field] != previous_value)


class _Ranker:
    """Evaluates `similar:` and `sounds:` terms, for items or for albums."""

    def __init__(
        self,
        model: type[Item | Album],
        open_client: Callable[[], AbstractContextManager[Client]],
        get_count: Callable[[], int],
    ) -> None:
        self._model, self._open_client, self._get_count = model, open_client, get_count
        self._library: Library | None = None
        self._scores: Scores = {}

    def get_score(self, model: Item | Album) -> float:
        return self._scores.get(model.id or 0, 0.0)

    def wrap_fetch(self, lib: Library, fetch: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `fetch` (`lib.items` or `lib.albums`) to rank only what matches the other terms."""
        self._library = lib

        def fetch_ranked(query: Any = None, sort: Any = None, *args: Any, **options: Any) -> Any:
            if isinstance(query, Sequence) and _RANKED_TERM.search("".join(query)):
                parse: Any = parse_query_string if isinstance(query, str) else parse_query_parts
                with lib.music_dir_context(), suppress(ParsingError):  # `fetch` will report it
                    query, parsed_sort = parse(query, self._model)
                    sort = parsed_sort or sort
            return fetch(self._resolve_ranked_terms(query), sort, *args, **options)

        return fetch_ranked

    def rank_terms(self, terms: list[_RankedQuery], other_terms: list[Query]) -> Query:
        """Return a query for the top results of all `terms`, among matches of `other_terms`."""
        if (lib := self._library) is None:
            raise UserError("timbrel: a query was run before the library was opened")
        seeds = [
            seed
            for term in terms
            if term.field_name == "similar"
            for seed in _resolve_seeds(lib, term)
        ]
        words = [term.pattern for term in terms if term.field_name == "sounds"]
        candidates = _Candidates(lib, self._model, other_terms)
        with self._open_client() as client:
            rank = partial(client.similar, seeds, query=", ".join(words) if words else None)
            scores = candidates.find_top_scores(rank, self._get_count())
        self._scores |= scores
        return _IdQuery(self._model, scores)

    def _resolve_ranked_terms(self, query: Any) -> Any:
        if type(query) is OrQuery:
            return OrQuery([self._resolve_ranked_terms(subquery) for subquery in query])
        if type(query) is AndQuery and (
            terms := [term for term in query if isinstance(term, _RankedQuery)]
        ):
            return self.rank_terms(
                terms, [term for term in query if not isinstance(term, _RankedQuery)]
            )
        return query


def _resolve_seeds(lib: Library, term: _RankedQuery) -> list[bytes]:
    if os.path.isfile(path := os.path.expanduser(pattern := term.pattern)):
        return [os.fsencode(path)]
    try:
        parts = shlex.split(pattern)
    except ValueError:  # an apostrophe in a title
        parts = pattern.split()
    items = lib.items(parts) if parts else []
    if not items:
        raise UserError(f"timbrel: there is no such file, and no item matches: {pattern!r}")
    if len(items) > _MAX_SEEDS:
        raise UserError(f"timbrel: more than {_MAX_SEEDS:,} items match: {pattern!r}")
    return [item.path for item in items]


class _Candidates:
    """The items that match `terms`, or whose albums do."""

    def __init__(self, lib: Library, model: type[Item | Album], terms: list[Query]) -> None:
        self._model, self._terms = model, terms
        self._fetch = lib.items if model is Item else lib.albums
        id_column = "id" if model is Item else "album_id"
        with lib.transaction() as transaction:  # rows, since making every item takes seconds
            rows = transaction.query(
                f"SELECT id, {id_column}, path FROM items WHERE {id_column} AND path IS NOT NULL"
            )
        self._result_ids: dict[int, int] = {row[0]: row[1] for row in rows}
        # Beets stores paths relative to the library's directory.
        self._paths = _PathIndex(
            {row[0]: bytes(lib.directory / os.fsdecode(row[2])) for row in rows}
        )

    def find_top_scores(self, rank: Callable[..., list[Track]], count: int) -> Scores:
        """Return the scores of the top `count` items according to `rank`, or of their albums."""
        scores, is_complete = self._rank_until_enough(
            rank, count, _UNFILTERED_DEPTH_FACTOR * count, self._filter_ids
        )
        if not is_complete:
            # A ranking ends at 10,000 tracks, so rank only the directories of matching items.
            matching_ids = self._filter_ids(set(self._result_ids.values()))
            items = [
                item for item, result_id in self._result_ids.items() if result_id in matching_ids
            ]
            for directory_filter in self._paths.build_directory_filters(items):
                rank_in_directories = partial(rank, filter=directory_filter)
                scores |= self._rank_until_enough(
                    rank_in_directories, count, MAX_COUNT, matching_ids.intersection
                )[0]
        top_items = sorted(scores, key=lambda item: -scores[item])[:count]
        return {self._result_ids[item]: scores[item] for item in reversed(top_items)}

    def _rank_until_enough(
        self,
        rank: Callable[[int], list[Track]],
        count: int,
        max_depth: int,
        filter_ids: Callable[[set[int]], set[int]],
    ) -> tuple[Scores, bool]:
        """Call `rank` with a growing count, up to `max_depth`, until `count` items pass.

        Return their scores, and whether `max_depth` was sufficient.
        """
        request_count, max_depth = count, min(max_depth, MAX_COUNT)
        while True:
            scores: Scores = {}
            for track in (tracks := rank(request_count)):
                # The tracks of a CUE sheet are one item, which takes the score of the best.
                for item in self._paths.find_file_ids(track):
                    scores.setdefault(item, track["score"])
            matching_ids = filter_ids({self._result_ids[item] for item in scores})
            scores = {
                item: score
                for item, score in scores.items()
                if self._result_ids[item] in matching_ids
            }
            if (
                is_complete := len(scores) >= count or len(tracks) < request_count
            ) or request_count == max_depth:
                return scores, is_complete
            request_count = min(4 * request_count, max_depth)

    def _filter_ids(self, ids: set[int]) -> set[int]:
        if not self._terms:
            return ids
        # Given one term that SQL cannot test, beets would make and test every item in Python.
        python_terms = [term for term in self._terms if not term.clause()[0]]
        sql_terms = [term for term in self._terms if term.clause()[0]]
        models = self._fetch(AndQuery([_IdQuery(self._model, ids), *sql_terms]))
        return {
            model.id or 0 for model in models if all(term.match(model) for term in python_terms)
        }


class _RankedQuery(FieldQuery[str]):
    """A `similar:` or `sounds:` term. It ranks by itself only if negated or matched directly."""

    def __init__(self, ranker: _Ranker, field_name: str, pattern: str, fast: bool = True) -> None:
        super().__init__(field_name, pattern, fast)
        self._ranker = ranker

    @cached_property
    def _id_query(self) -> Query:
        # Lazy, since other plugins parse their queries whether or not they will run them.
        return self._ranker.rank_terms([self], [])

    @override
    def clause(self) -> tuple[str | None, Sequence[Any]]:
        return self._id_query.clause()

    @override
    def match(self, obj: Model) -> bool:
        return self._id_query.match(obj)


class _IdQuery(Query):
    """Unlike beets' `InQuery`, it inlines its IDs, since SQLite limits the parameter count."""

    def __init__(self, model: type[Item | Album], ids: Collection[int]) -> None:
        self._table, self._ids = "items" if model is Item else "albums", ids

    @override
    def clause(self) -> tuple[str, Sequence[int]]:
        return f"{self._table}.id IN ({', '.join(map(str, self._ids))})", ()

    @override
    def match(self, obj: Model) -> bool:
        return obj.id in self._ids


class _PathIndex:
    """Maps tracks to the IDs of `paths`, which the daemon may know through other symlinks."""

    def __init__(self, paths: dict[int, bytes]) -> None:
        self._paths = paths
        self._ids_by_path = _group_ids_by_path(paths.items())

    def find_file_ids(self, track: Track) -> list[int]:
        path = encode_path(track["path"])
        return self._ids_by_path.get(path) or self._ids_by_real_path.get(os.path.realpath(path), [])

    def build_directory_filters(self, file_ids: Iterable[int]) -> Iterator[Filter]:
        """Yield filters that together match all tracks of the files with `file_ids`."""
        paths = [self._paths[file_id] for file_id in file_ids]
        paths += [os.path.realpath(path) for path in paths if os.path.islink(path)]
        directories = sorted(set(map(os.path.dirname, paths)))
        for batch in batched(directories, _MAX_FILTER_DIRECTORIES, strict=False):
            yield {"folder": batch}

    @cached_property
    def _ids_by_real_path(self) -> dict[bytes, list[int]]:
        return _group_ids_by_path(
            (file_id, os.path.realpath(path)) for file_id, path in self._paths.items()
        )


def _group_ids_by_path(files: Iterable[tuple[int, bytes]]) -> dict[bytes, list[int]]:
    ids_by_path = defaultdict(list)
    for file_id, path in files:
        ids_by_path[path].append(file_id)
    return ids_by_path
