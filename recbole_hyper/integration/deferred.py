"""Put off the imports that RecBole makes for features that are seldom used."""

import importlib
import sys
import types
from collections.abc import Callable
from typing import Any


def import_without(name: str, dependency: str, **attributes: Any) -> types.ModuleType:
    """Import a module while a stand-in with these attributes takes the place of one of its imports."""
    stand_in = types.ModuleType(dependency)
    vars(stand_in).update(attributes)
    sys.modules.setdefault(dependency, stand_in)
    try:
        return importlib.import_module(name)
    finally:
        if sys.modules[dependency] is stand_in:
            del sys.modules[dependency]


def deferred(module: str, function: str) -> Callable[..., Any]:
    return lambda *arguments, **options: getattr(LazyModule(module), function)(*arguments, **options)


class LazyModule:
    """Another module, imported on first use, with some attributes replaced."""

    def __init__(self, name: str, **replaced: Any) -> None:
        vars(self).update(replaced)
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)
