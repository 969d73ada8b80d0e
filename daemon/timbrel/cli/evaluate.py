"""`timbreld evaluate`."""

import os
from contextlib import closing
from pathlib import Path

import click
import numpy as np

from timbrel.cli.command_support import (
    NO_PLOTS_MESSAGE,
    config_option,
    list_audio_files,
    load_effective_config,
    show_step_progress,
)
from timbrel.common.errors import TimbrelError
from timbrel.common.escaping import to_printable
from timbrel.common.output_files import FileFormat, resolve_output_file
from timbrel.evaluation.experiment import Experiment
from timbrel.evaluation.grid import create_ablations, expand_grid, parse_axis
from timbrel.evaluation.ground_truth import match_rows
from timbrel.evaluation.report import format_summary, summarize_systems, write_report
from timbrel.formats.label_files import LabelRow, parse_label_file
from timbrel.pipeline.recipe import find_recipe
from timbrel.workers.worker_context import WorkerContext
from timbrel.workers.worker_pool import WorkerPool

_MAX_TRACKS = 5000
"""The measures compare all pairs, so a larger collection is sampled."""


@click.command()
@click.argument("directory", metavar="FOLDER")
@click.option("--labels", type=click.Path(path_type=Path), help="A CSV file.  [default: file tags]")
@click.option(
    "--recipe", "recipe_names", metavar="NAME", multiple=True, help="May be given many times."
)
@click.option(
    "--grid", "axes", metavar="OPTION=A,B", multiple=True, help="Values to try, as tau=1,8."
)
@click.option("--ablate", is_flag=True, help="Also try each recipe without each of its views.")
@click.option("--train", metavar="DIR", help="Train on this music, and use no starter model.")
@click.option("--min-examples", type=click.IntRange(2), help="For a tag to count.  [default: 20]")
@click.option("--splits", type=click.IntRange(0, 5), default=5, help="MLR trials.  [default: 5]")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), default="evaluation", metavar="DIR"
)
@click.option("--force", is_flag=True, help="Replace files that are not earlier output.")
@config_option
def evaluate(
    directory: str,
    labels: Path | None,
    recipe_names: list[str],
    axes: list[str],
    ablate: bool,
    train: str | None,
    min_examples: int | None,
    splits: int,
    seed: int,
    output: Path,
    force: bool,
    config_file: Path | None,
) -> None:
    """Measure recipes on labelled music, and write a table, JSON and plots."""
    config = load_effective_config(config_file)
    paths = list_audio_files([directory], config)
    rows = _read_label_rows(labels, directory, paths) if labels else {}
    paths = list(rows) or paths
    paths = [
        paths[index]
        for index in np.sort(np.random.default_rng(seed).permutation(len(paths))[:_MAX_TRACKS])
    ]
    output.mkdir(parents=True, exist_ok=True)
    for name in ("results.md", "results.json", "results.png"):
        resolve_output_file(output / name, FileFormat.REPORT, force=force)
    with (
        show_step_progress() as report,
        closing(WorkerPool(config.worker_count, config.plugins)) as pool,
    ):
        context = WorkerContext(config.plugins, report_progress=report)
        base_recipes = [
            find_recipe(name, config.recipes, context.registry, add_word_views=False)
            for name in recipe_names or [config.recipe]
        ]
        recipes = expand_grid(base_recipes, [parse_axis(axis) for axis in axes], context.registry)
        if ablate:
            recipes += [ablation for recipe in recipes for ablation in create_ablations(recipe)]
        if "no-encoding" not in recipe_names:
            recipes.append(find_recipe("no-encoding", config.recipes, context.registry))
        training_paths = list_audio_files([train], config) if train else None
        required_examples = min_examples or max(3, min(20, len(paths) // 20))
        systems, truth = Experiment(
            recipes, paths, rows, training_paths, required_examples, splits, seed
        ).run(context, pool)
    summary = summarize_systems(systems)
    counts = {
        "tracks": len(truth.artists),
        "artists": len(set(truth.artists)),
        "tags": len(truth.tags),
    }
    click.echo(
        ", ".join(f"{count} {name}" for name, count in counts.items())
        + "\n\n"
        + format_summary(summary)
    )
    if not write_report(output, summary, counts):
        click.echo(NO_PLOTS_MESSAGE, err=True)
    click.echo(f"Wrote {output}/")


def _read_label_rows(
    labels: Path, directory: str, paths: list[bytes]
) -> dict[bytes, list[LabelRow]]:
    """Return the rows of the `labels` file by path, and report those that match no file."""
    try:
        all_rows = parse_label_file(labels.read_bytes())
    except TimbrelError as error:
        raise TimbrelError(f"{labels}: {error}") from None
    bases = [os.fsencode(labels.absolute().parent), os.path.abspath(os.fsencode(directory))]
    rows, unmatched = match_rows(all_rows, bases, paths)
    for row in unmatched:
        click.echo(to_printable(f"{labels}, line {row.line}: no file matches {row.path}"), err=True)
    if not rows:
        raise TimbrelError(f"no row of {labels} matches a file in {directory}")
    return rows
