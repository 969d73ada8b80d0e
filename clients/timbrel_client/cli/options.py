"""The options that several commands share."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any

import click

from timbrel.protocol import FILTERS, KINDS, MAX_COUNT, FilterSpec
from timbrel_client.cli.completion import complete_artists, complete_tags

type Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_SETTINGS_BY_FIELD: Mapping[str, Mapping[str, Any]] = {
    "folder": {"type": click.Path(file_okay=False, readable=False), "metavar": "DIR"},
    "artist": {"shell_complete": complete_artists, "metavar": "NAME"},
    "tag": {"shell_complete": complete_tags, "metavar": "TAG"},
    "kind": {"type": click.Choice(KINDS), "metavar": "KIND"},
    "key": {"metavar": "KEY"},
}


def count_option(default: int | None, minimum: int = 1) -> Callable[[Command], Command]:
    """Return a decorator that adds `--count`, from `minimum` up."""
    return click.option(
        "--count",
        type=click.IntRange(minimum, MAX_COUNT),
        default=default,
        show_default=True,
        metavar="N",
    )


def exclusive_flags(name: str, **help_texts: str) -> Callable[[Command], Command]:
    """Return a decorator that adds mutually exclusive flags, one for each of `help_texts`.

    The command receives the selected flag, or None, as the parameter `name`.
    """

    def add_flags(command: Command) -> Command:
        @wraps(command)
        def select_flag(*args: Any, **options: Any) -> None:
            selected = [flag for flag in help_texts if options.pop(f"{name}_{flag}")]
            if len(selected) > 1:
                raise click.UsageError(f"--{selected[0]} and --{selected[1]} do not go together")
            command(*args, **{name: selected[0] if selected else None}, **options)

        flags = [
            click.option(f"--{flag}", f"{name}_{flag}", is_flag=True, help=text)
            for flag, text in help_texts.items()
        ]
        return apply_options(select_flag, *flags)

    return add_flags


def apply_options(command: Command, *options: Callable[[Command], Command]) -> Command:
    """Return `command` with `options`, which its help lists in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def filter_options(command: Command) -> Command:
    """Add an option for each filter field, and pass them to `command` as one `filter`."""

    @wraps(command)
    def collect_filter(*args: Any, where: list[str], **options: Any) -> None:
        values = {name: options.pop(f"filter_{name}") for name in FILTERS}
        conditions = {
            name: value
            for name, value in values.items()
            if value is not False and value not in (None, ())
        }
        command(*args, filter=conditions | _parse_plugin_conditions(where), **options)

    text = "Test a plugin's field, as min_energy=0.5."
    where = click.option("--where", metavar="NAME=VALUE", multiple=True, help=text)
    return apply_options(
        collect_filter, *(_build_filter_option(name, spec) for name, spec in FILTERS.items()), where
    )


def _build_filter_option(name: str, spec: FilterSpec) -> Callable[[Command], Command]:
    flag = "--kind" if name == "kinds" else f"--{name.replace('_', '-')}"
    settings: dict[str, Any] = {"is_flag": True}
    if spec.relation != "flag":
        settings = {"type": spec.type, "metavar": "N", **_SETTINGS_BY_FIELD.get(spec.field, {})}
        settings["multiple"] = spec.relation not in ("min", "max")
    return click.option(flag, f"filter_{name}", help=spec.help, **settings)


def _parse_plugin_conditions(assignments: list[str]) -> dict[str, Any]:
    conditions: dict[str, Any] = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise click.UsageError(f"--where takes NAME=VALUE, not {assignment!r}")
        conditions[name] = (
            [*conditions[name], value] if isinstance(conditions.get(name), list) else [value]
        )
        if name.startswith(("min_", "max_")):
            with suppress(ValueError):  # the daemon reports the wrong type
                conditions[name] = float(value)
    return conditions
