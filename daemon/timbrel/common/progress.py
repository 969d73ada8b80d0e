"""A progress bar for indexing, with its rate and the remaining time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, override

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text


class _RateColumn(ProgressColumn):
    @override
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed:.1f} tracks/s" if task.speed else "")


@contextmanager
def indexing_bar() -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Show a bar if standard error is a terminal, and yield a function that takes a status."""
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), _RateColumn())
    console = Console(stderr=True)
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task("Scanning", total=None)

        def update_bar(status: Mapping[str, Any]) -> None:
            processed_count = status["indexed"] + status["skipped"]
            if status["reencoding"]:
                phase, total, remaining = (
                    "Encoding anew",
                    processed_count + status["pending"],
                    status["reencoding"],
                )
            elif status["pending"]:
                phase, total, remaining = (
                    "Indexing",
                    processed_count + status["pending"],
                    status["pending"],
                )
            elif status["refining"]:
                phase, total, remaining = "Refining", processed_count, status["refining"]
            else:
                phase, total, remaining = (
                    (status["activity"] or "scanning").capitalize(),
                    processed_count,
                    0,
                )
            if phase != progress.tasks[0].description:
                progress.reset(task, description=phase, completed=max(0, total - remaining))
            progress.update(task, total=total, completed=max(0, total - remaining), refresh=True)

        yield update_bar
