"""Hyperbolic recommenders for RecBole."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.4.0"

# Imported on first use, so that `--help` does not wait for torch.
_HOME = {
    "AE": "models.ae",
    "HAE": "models.hae",
    "HCTS": "models.hcts",
    "HGCF": "models.hgcf",
    "HICF": "models.hicf",
    "HVAE": "models.hvae",
    "PolarAE": "models.polarae",
    "DivergedError": "errors",
    "Recommender": "serving.recommender",
    "RiemannianTrainer": "integration.trainer",
    "UserError": "errors",
    "compare": "reporting.commands",
    "configure": "experiment.configure",
    "curvature": "experiment.curvature",
    "evaluate": "experiment.evaluate",
    "export": "serving.export",
    "fit": "experiment.fit",
    "load": "serving.recommender",
    "load_data": "experiment.prepared",
    "recommend": "serving.recommender",
    "register": "experiment.registration",
    "report": "reporting.commands",
    "run": "experiment.run",
    "tune": "experiment.tune",
    "update": "experiment.update",
}
__all__ = list(_HOME)

if TYPE_CHECKING:
    from recbole_hyper.errors import DivergedError as DivergedError
    from recbole_hyper.errors import UserError as UserError
    from recbole_hyper.experiment.configure import configure as configure
    from recbole_hyper.experiment.curvature import curvature as curvature
    from recbole_hyper.experiment.evaluate import evaluate as evaluate
    from recbole_hyper.experiment.fit import fit as fit
    from recbole_hyper.experiment.prepared import load_data as load_data
    from recbole_hyper.experiment.registration import register as register
    from recbole_hyper.experiment.run import run as run
    from recbole_hyper.experiment.tune import tune as tune
    from recbole_hyper.experiment.update import update as update
    from recbole_hyper.integration.trainer import RiemannianTrainer as RiemannianTrainer
    from recbole_hyper.models.ae import AE as AE
    from recbole_hyper.models.hae import HAE as HAE
    from recbole_hyper.models.hcts import HCTS as HCTS
    from recbole_hyper.models.hgcf import HGCF as HGCF
    from recbole_hyper.models.hicf import HICF as HICF
    from recbole_hyper.models.hvae import HVAE as HVAE
    from recbole_hyper.models.polarae import PolarAE as PolarAE
    from recbole_hyper.reporting.commands import compare as compare
    from recbole_hyper.reporting.commands import report as report
    from recbole_hyper.serving.export import export as export
    from recbole_hyper.serving.recommender import Recommender as Recommender
    from recbole_hyper.serving.recommender import load as load
    from recbole_hyper.serving.recommender import recommend as recommend
else:

    def __getattr__(name: str) -> object:
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
