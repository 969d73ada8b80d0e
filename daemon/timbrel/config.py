"""The configuration. The defaults are here; config.toml shows and explains them."""

import os
import tomllib
from copy import replace
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs

from timbrel.common.errors import TimbrelError
from timbrel.common.validation import convert_value
from timbrel.index.relevance import RelevanceConfig
from timbrel.pipeline.recipe import RecipeSpec
from timbrel.workers.dask_cluster import ClusterConfig

Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**7)]


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings. Paths are absolute once they have been loaded."""

    folders: list[str] = []
    ignore: list[Annotated[str, msgspec.Meta(pattern="[^/]")]] = []
    state: str | None = None
    endpoint: str | None = None
    recipe: str = "default"
    model: str | None = None
    kind_model: str | None = None
    text_encoder: str | None = None
    plugins: list[str] = []
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    first_pass: bool | None = None
    whole_tracks: bool | None = None
    videos: bool = False
    settle_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 2.0
    rescan_seconds: Seconds = 60.0
    stall_seconds: Seconds = 20.0
    metric: RelevanceConfig = RelevanceConfig()
    cluster: ClusterConfig = ClusterConfig()
    words: dict[str, Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]] = {}
    recipes: dict[str, RecipeSpec] = {}

    @property
    def state_directory(self) -> Path:
        try:
            return Path(self.state) if self.state else platformdirs.user_data_path("timbrel")
        except RuntimeError:
            raise TimbrelError("there is no home folder: set HOME, or give --state") from None

    @property
    def text_encoder_directory(self) -> Path | None:
        return Path(self.text_encoder) if self.text_encoder else None

    @property
    def worker_count(self) -> int:
        if self.workers is not None:
            return self.workers
        return min(8, os.process_cpu_count() or 1)

    def create_state_directory(self) -> Path:
        """Create the state directory, private to the user, and return it."""
        directory = self.state_directory
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(directory.iterdir()):  # one with other contents keeps its mode
            directory.chmod(0o700)
        return directory


def get_default_config_file() -> Path:
    """Return the path of the user's configuration file, which may not exist."""
    return platformdirs.user_config_path("timbrel") / "config.toml"


def load_config(file: Path | None) -> Config:
    """Read `file`, or with None the default one if it exists. Its paths are relative to it."""
    if file is None:
        try:
            file = get_default_config_file()
        except RuntimeError:  # there is no home directory, as in some containers
            return Config()
        if not file.exists():
            return Config()
    try:
        table = tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise TimbrelError(f"{file} is not UTF-8; save it as that") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TimbrelError(f"{file}: {error}") from None
    config = convert_value(table, Config, str(file))
    base = file.absolute().parent
    # The library knows its files by their real paths.
    paths = {os.path.realpath(resolve_path(k, base)): v for k, v in config.cluster.paths.items()}
    return replace(
        config,
        cluster=replace(config.cluster, paths=paths),
        folders=[resolve_path(directory, base) for directory in config.folders],
        plugins=[resolve_path(plugin, base) for plugin in config.plugins],
        state=config.state and resolve_path(config.state, base),
        model=config.model and resolve_path(config.model, base),
        kind_model=config.kind_model and resolve_path(config.kind_model, base),
        text_encoder=config.text_encoder and resolve_path(config.text_encoder, base),
        endpoint=config.endpoint and resolve_endpoint(config.endpoint, base),
        metric=replace(
            config.metric, path=config.metric.path and resolve_path(config.metric.path, base)
        ),
    )


def resolve_path(path: str, base: Path) -> str:
    """Return `path` with `~` expanded, and resolved against `base` if it is relative."""
    return os.path.normpath(base / os.path.expanduser(path))


def resolve_endpoint(endpoint: str, base: Path) -> str:
    """Return `endpoint`, with an ipc path resolved against `base`."""
    path = endpoint.removeprefix("ipc://")
    return endpoint if path == endpoint or path[:1] in "@*" else f"ipc://{resolve_path(path, base)}"
