"""Type aliases for the arrays that pass between pipeline stages."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
"""Real numbers: float32 unless a docstring says otherwise."""

Ints = NDArray[Any]
Mask = NDArray[Any]

Learned = Mapping[str, NDArray[Any]]
"""The parameters that training produced, by name."""
