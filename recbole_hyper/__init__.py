"""Hyperbolic recommenders for RecBole."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Imported on first use, so that `--help` does not wait for torch.
_HOME = {
    "AE": "models.ae",
    "HAE": "models.hae",
    "HCTS": "models.hcts",
    "HGCF": "models.hgcf",
    "HVAE": "models.hvae",
    "PolarAE": "models.polarae",
    "DivergedError": "errors",
    "Recommender": "serving.recommender",
    "RiemannianTrainer": "integration.trainer",
    "UserError": "errors",
    "compare": "reporting.commands",
    "configure": "experiment.configure",
    "curvature": "experiment.curvature",
    "export": "serving.export",
    "load": "serving.recommender",
    "load_data": "experiment.pipeline",
    "recommend": "serving.recommender",
    "register": "models.catalogue",
    "report": "reporting.commands",
    "run": "experiment.run",
    "tune": "experiment.tune",
}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
