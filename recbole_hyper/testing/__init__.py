"""The contract suite: what every model must do. It needs pytest. docs/own-model.md shows how to run it."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.serving", f"{__name__}.training")

from recbole_hyper.testing.serving import ServingContract  # noqa: E402
from recbole_hyper.testing.training import TrainingContract  # noqa: E402


class ModelContract(TrainingContract, ServingContract):
    """Derive a class whose name starts with `Test`, and set its `model`, and any `settings`."""
