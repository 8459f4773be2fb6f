"""What the parts of the contract share."""

import re
from pathlib import Path
from typing import Any, ClassVar

import pytest
import torch
from safetensors.torch import load_file
from torch import Tensor

import recbole_hyper
from recbole_hyper.models.catalogue import find_model
from recbole_hyper.testing import toy


class Contract:
    model: ClassVar[type | str]
    # They apply to every training.
    settings: ClassVar[dict[str, Any]] = {}
    # False for a model that gives everyone the same list.
    is_personal: ClassVar[bool] = True

    @pytest.fixture(autouse=True)
    def _in_an_empty_folder(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.chdir(tmp_path)

    @classmethod
    def model_class(cls) -> Any:
        return find_model(cls.model)

    @classmethod
    def quick(cls, **changes: Any) -> dict[str, Any]:
        return toy.QUICK | cls.settings | {"model": cls.model} | changes

    @classmethod
    def load(cls, path: str | Path, *, use_gpu: bool = False) -> recbole_hyper.Recommender:
        return recbole_hyper.load(path, model=cls.model, use_gpu=use_gpu)


def weights_in(folder: str | Path) -> dict[str, Tensor]:
    tensors = load_file(Path(folder) / "model.safetensors")
    return {
        re.sub(r"(?<=^solution.)\d+", str(value.shape) + str(value.dtype), name): value
        for name, value in tensors.items()
        if name.startswith(("weights.", "solution.", "probe"))
    }


def assert_same_weights(first: str | Path, second: str | Path) -> None:
    torch.testing.assert_close(weights_in(first), weights_in(second), rtol=0, atol=0)
