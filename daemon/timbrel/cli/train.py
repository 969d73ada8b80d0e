"""`timbreld train`."""

import os
from contextlib import closing
from pathlib import Path
from typing import get_args

import click
import msgspec

from timbrel.cli.command_support import (
    NO_PLOTS_MESSAGE,
    config_option,
    list_audio_files,
    load_effective_config,
    show_step_progress,
)
from timbrel.common.output_files import FileFormat, replace_atomically, resolve_output_file
from timbrel.config import Config
from timbrel.evaluation import kind_training
from timbrel.learning.feature_selection import Criterion, select_best_trial
from timbrel.pipeline.recipe import find_recipe
from timbrel.protocol import KINDS
from timbrel.workers.training_samples import make_trainer
from timbrel.workers.worker_context import WorkerContext
from timbrel.workers.worker_pool import WorkerPool


@click.command()
@click.argument("directories", nargs=-1, required=True, metavar="FOLDERS...")
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="[default: RECIPE.npz]"
)
@click.option("--recipe", metavar="NAME", help="[default: that of the configuration]")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed repeats a model.")
@click.option(
    "--kinds", "is_kind_model", is_flag=True, help="Learn to tell music, speech and noise."
)
@click.option(
    "--criterion",
    type=click.Choice(get_args(Criterion)),
    default="validation",
    help="With --kinds: what chooses the classifier and its size.  [default: validation]",
)
@click.option("--features", type=click.IntRange(1), default=20, help="With --kinds: at most N.")
@click.option("--force", is_flag=True, help="Replace files that are not earlier output.")
@config_option
def train(
    directories: list[str],
    output: Path | None,
    recipe: str | None,
    seed: int,
    is_kind_model: bool,
    criterion: Criterion,
    features: int,
    force: bool,
    config_file: Path | None,
) -> None:
    """Fit a model to the music in some folders, for `timbreld run --model`.

    With --kinds, each folder holds music/, speech/ and noise/, and the result is for the
    `kind_model` setting.
    """
    config = load_effective_config(config_file, recipe=recipe)
    output = output or Path("kinds.json" if is_kind_model else f"{config.recipe}.npz")
    target = resolve_output_file(output, FileFormat.MODEL, force=force)
    if is_kind_model:
        data, summary = _train_kind_model(directories, config, criterion, features, output, force)
    else:
        data, summary = _train_recipe(directories, config, seed)
    with replace_atomically(target) as temporary:
        temporary.write_bytes(data)
    click.echo(f"Wrote {output}: {summary}.")


def _train_recipe(directories: list[str], config: Config, seed: int) -> tuple[bytes, str]:
    """Train the configured recipe on `directories`, and return the model file and a summary."""
    paths = list_audio_files(directories, config)
    with show_step_progress() as report:
        context = WorkerContext(config.plugins, report_progress=report)
        recipe = find_recipe(config.recipe, config.recipes, context.registry)
        model = make_trainer(context, paths, seed).train_model(recipe, len(paths))
    return model.data, f"recipe `{recipe.name}`, model {model.hash}, from {len(paths)} files"


def _train_kind_model(
    directories: list[str],
    config: Config,
    criterion: Criterion,
    max_features: int,
    output: Path,
    force: bool,
) -> tuple[bytes, str]:
    """Train a kind model, write its curves beside `output`, and return its JSON and a summary."""
    stem = f"{output.with_suffix('')}-curves"
    curves_file, plot_file = Path(f"{stem}.json"), Path(f"{stem}.png")
    for path in (curves_file, plot_file):
        resolve_output_file(path, FileFormat.REPORT, force=force)
    files: list[dict[bytes, bytes]] = [{} for _ in KINDS]
    for sources, kind in zip(files, KINDS, strict=True):
        for directory in (os.path.realpath(os.path.join(root, kind)) for root in directories):
            sources |= kind_training.assign_sources(
                os.fsencode(directory), list_audio_files([directory], config)
            )
    with (
        show_step_progress() as report,
        closing(WorkerPool(config.worker_count, config.plugins)) as pool,
    ):
        windows = kind_training.gather_windows(pool, files, report)
        context = WorkerContext(config.plugins, report_progress=report)
        model, trials, feature_names = kind_training.train_kind_model(
            context, pool, windows, max_features, criterion
        )
    table = kind_training.format_comparison(trials, criterion)
    click.echo(f"Features, in order: {', '.join(feature_names)}\n\n{table}")
    curves_file.write_bytes(msgspec.json.encode([trial._asdict() for trial in trials]))
    try:
        kind_training.plot_curves(trials, plot_file)
    except ImportError:
        click.echo(NO_PLOTS_MESSAGE, err=True)
    method, covariance, size, *_ = select_best_trial(trials, criterion)
    summary = f"{method}, {covariance} covariance, {size} features, {len(windows.rows)} windows"
    return msgspec.json.encode(model) + b"\n", f"{summary}; its curves are in {stem}.*"
