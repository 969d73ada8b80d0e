"""Downloads and reads the weights, which the authors publish inside a wheel (ISC license).

The wheel is stored unchanged and read as a ZIP file. It is never installed or executed.
"""

import io
import math
import os
import subprocess
import sys
import tomllib
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from timbrel.api import Floats
from timbrel_plugins.weights_files import WeightsFile

HIDDEN_SIZE = 200
"""The number of outputs of the last hidden layer, with which an embedding begins."""
_REQUIREMENT = "musicnn==0.1.0"
_CONVOLUTION_SHAPES = (
    *((7, 38, 204), (7, 67, 204), (128, 1, 51), (64, 1, 51), (32, 1, 51)),
    *((7, 561, 64), (7, 64, 64), (7, 64, 64)),
)
_DENSE_SHAPES = ((1506, HIDDEN_SIZE), (HIDDEN_SIZE, 50))


def read_checkpoint(path: Path | None, checkpoint_name: str) -> dict[str, Floats]:
    """Return the tensors of `checkpoint_name`, which are raw float32, sorted by name."""
    with zipfile.ZipFile(io.BytesIO(WHEEL.read(path))) as archive:
        data = archive.read(f"musicnn/{checkpoint_name}_musicnn/.data-00000-of-00001")
    values, tensors, start = np.frombuffer(data, "<f4"), {}, 0
    for name, shape in sorted(_get_tensor_shapes().items()):
        tensors[name] = values[start : start + math.prod(shape)].reshape(shape).copy()
        # Two moments of the optimizer follow each tensor that was trained.
        start += math.prod(shape) * (1 if "moving" in name or "power" in name else 3)
    return tensors


def _get_tensor_shapes() -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"beta1_power": (1,), "beta2_power": (1,)}
    for kind, kernels in (("conv2d", _CONVOLUTION_SHAPES), ("dense", _DENSE_SHAPES)):
        for index, shape in enumerate(kernels):
            name = format_layer_name(kind, index)
            shapes |= {f"{name}/kernel": shape, f"{name}/bias": shape[-1:]}
    for index, size in enumerate(
        [1, *(shape[-1] for shape in _CONVOLUTION_SHAPES), *_DENSE_SHAPES[0]]
    ):
        for part in ("gamma", "beta", "moving_mean", "moving_variance"):
            shapes[f"{format_layer_name('batch_normalization', index)}/{part}"] = (size,)
    return shapes


def format_layer_name(name: str, index: int) -> str:
    """Return TensorFlow's name for the layer of type `name` at `index`."""
    return f"{name}_{index}" if index else name


def _download_wheel(path: Path) -> None:
    """Download the wheel to `path` with pip, which uses the user's index and proxy."""
    options = ["--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--retries=1"]
    command = [sys.executable, "-P", "-m", "pip", "download", *options, f"--dest={path.parent}"]
    environment = {"PIP_INDEX_URL": url} if (url := _get_uv_index_url()) else {}
    environment |= os.environ
    if subprocess.run([*command, _REQUIREMENT], env=environment, stdout=sys.stderr).returncode:
        raise ConnectionError(f"pip cannot download {_REQUIREMENT} from the package index")


def _get_uv_index_url() -> str | None:
    """Return the index URL that uv is configured with, since its users may have none for pip."""
    urls = [os.environ.get("UV_DEFAULT_INDEX"), os.environ.get("UV_INDEX_URL")]
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    for file in (os.environ.get("UV_CONFIG_FILE") or config_home / "uv/uv.toml", "/etc/uv/uv.toml"):
        with suppress(OSError, tomllib.TOMLDecodeError):
            config = tomllib.loads(Path(file).read_text("utf-8"))
            urls += [index.get("url") for index in config.get("index", []) if index.get("default")]
            urls.append(config.get("index-url"))
    return next(filter(None, urls), None)


WHEEL = WeightsFile(
    "musicnn-0.1.0-py3-none-any.whl",
    "f38a4890c648c1ddbb141c5d96d2b0a8cfcd36746002d896989f7b88beb65cfa",
    _download_wheel,
)
