"""The base class of all plugins, and the hook that registers them."""

from collections.abc import Callable
from typing import Annotated, ClassVar

import msgspec
import pluggy

PLUGGY_PROJECT_NAME = "timbrel"
hookimpl = pluggy.HookimplMarker(PLUGGY_PROJECT_NAME)

Count = Annotated[int, msgspec.Meta(ge=1, le=65_536)]
"""The type of an option that counts something."""


class Plugin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A named, immutable set of options.

    Annotated attributes are options, and values from config.toml are checked against their
    types. Raise `ValueError` in `__post_init__` for a combination that cannot work.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    """The name by which recipes refer to this plugin."""
    version: ClassVar[int] = 1
    """Increment this when the output changes, so that stored results are recomputed."""


Register = Callable[[type[Plugin]], None]


@pluggy.HookspecMarker(PLUGGY_PROJECT_NAME)
def register_plugins(register: Register) -> None:
    """Call `register` with each plugin class."""
