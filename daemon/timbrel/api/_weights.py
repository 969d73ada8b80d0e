"""Where pretrained weights are stored."""

import os
from pathlib import Path

import platformdirs


def get_weights_directory() -> Path:
    """Return the directory of fetched weights, which cannot exist if the user has no home."""
    try:
        return platformdirs.user_data_path("timbrel-weights")
    except RuntimeError:
        return Path(os.devnull)
