"""Tell which individual animal is in a photograph. The public names are those of `wildnb.api`."""

__version__ = "0.9.0"

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wildnb.api import *  # noqa: F403
else:

    def __getattr__(name):
        "Import `wildnb.api`, and with it torch, only when one of its names is first used."
        is_public = name == "__all__" or not (name.startswith("_") or _find_spec(f"wildnb.{name}"))
        if is_public and name in ("__all__", *(api := _import_module("wildnb.api")).__all__):
            return getattr(api, name)
        raise AttributeError(f"module 'wildnb' has no attribute {name!r}")

    def __dir__():
        return ["__version__", *__getattr__("__all__")]
