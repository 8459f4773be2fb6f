"""Helpers for tests that look at files."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parent.parent


def weights_in(folder):
    tensors = load_file(Path(folder) / "model.safetensors")
    return {
        re.sub(r"(?<=^solution.)\d+", str(value.shape) + str(value.dtype), name): value
        for name, value in tensors.items()
        if name.startswith(("weights.", "solution.", "probe"))
    }


def assert_same_weights(first, second):
    torch.testing.assert_close(weights_in(first), weights_in(second), rtol=0, atol=0)


def write(name, text):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Path(name)
