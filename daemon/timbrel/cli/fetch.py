"""`timbreld fetch`."""

from pathlib import Path

import click

from timbrel.cli.command_support import config_option, load_effective_config
from timbrel.common.errors import TimbrelError
from timbrel.pipeline.plugin_registry import PluginRegistry
from timbrel.service.pretrained_models import list_pretrained_models
from timbrel.tagging.text_encoder import TextEncoder


@click.command()
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, path_type=Path),
    help="Take the models that this file or folder holds, and download nothing.",
)
@config_option
def fetch(source: Path | None, config_file: Path | None) -> None:
    """Get the pretrained models, with which genres, moods and instruments need no labels.

    A model whose server cannot be reached is reported and skipped. A running daemon notices new
    models, and applies them to its library in the background.
    """
    config = load_effective_config(config_file)
    encoder = TextEncoder(config.text_encoder_directory)
    models = list_pretrained_models(PluginRegistry(config.plugins), encoder)
    failures, installed_count = [], 0
    for model in models:
        try:
            model.fetch(source)
            installed_count += 1
        except ConnectionError as error:
            click.echo(f"Skipped `{model.name}`: {error}", err=True)
        except OSError as error:
            if source is None or not isinstance(error, FileNotFoundError):
                failures.append(f"cannot install `{model.name}`: {error}")
    for model in models:
        if model.check_presence():
            click.echo(f"The weights of `{model.name}` are in {model.path}.")
        else:
            click.echo(
                f"`{model.name}` is missing, and Timbrel works without it. "
                f"It provides {model.purpose}.\n"
                f"To add it, run `timbreld fetch` where its server can be reached, or get a copy "
                f"of {model.path.name} and run `timbreld fetch --from {model.path.name}`.",
                err=True,
            )
    if failures:
        raise TimbrelError("; ".join(failures))
    if source is not None and not installed_count:
        raise TimbrelError(f"{source} holds none of the models: no name or SHA-256 matches")
