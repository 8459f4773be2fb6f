"""safetensors files with a checksum, and trees of arrays inside them. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from scipy import sparse
from torch import Tensor

from recbole_hyper.files import replacing

Tensors = dict[str, Tensor]


class DamagedError(Exception):
    """The file is not as it was written."""


def write_tensors(path: Path, tensors: Tensors, metadata: dict[str, str]) -> None:
    with replacing(path) as partial:
        try:
            save_file(tensors, partial, metadata | {"checksum": _checksum(tensors, metadata)})
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from None


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118  (no dict)
    except SafetensorError as error:
        raise DamagedError(str(error)) from None


def verify(tensors: Tensors, metadata: dict[str, str]) -> None:
    """Format 1 had no checksum."""
    is_checked = "checksum" in metadata or metadata.get("format_version") != "1"
    if is_checked and metadata.get("checksum") != _checksum(tensors, metadata):
        raise DamagedError("its checksum does not match")


def without_arrays(tree: Any, tensors: Tensors, prefix: str = "") -> Any:
    """Dictionaries, lists and plain values for JSON.

    Each array is moved to `tensors`, and leaves its name.
    """
    if isinstance(tree, Tensor | np.ndarray):
        name = f"{prefix}{len(tensors)}"
        tensors[name] = torch.as_tensor(tree).detach().as_subclass(Tensor).contiguous().cpu()
        return {"tensor" if isinstance(tree, Tensor) else type(tree).__name__: name}
    if sparse.issparse(tree):
        matrix = tree.tocsr()
        return {
            "sparse": without_arrays(
                [matrix.data, matrix.indices, matrix.indptr, matrix.shape], tensors, prefix
            )
        }
    if isinstance(tree, dict):  # as pairs, because JSON would turn an optimiser's integer keys into text
        return {"items": [[key, without_arrays(each, tensors, prefix)] for key, each in tree.items()]}
    if isinstance(tree, list | tuple):
        return [without_arrays(each, tensors, prefix) for each in tree]
    return tree.item() if isinstance(tree, np.generic) else tree


def with_arrays(tree: Any, tensors: Tensors, device: torch.device | None = None) -> Any:
    if isinstance(tree, list):
        return [with_arrays(each, tensors, device) for each in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "items":
        return {key: with_arrays(each, tensors, device) for key, each in content}
    if kind == "sparse":
        *arrays, shape = with_arrays(content, tensors)
        matrix = sparse.csr_matrix(tuple(arrays), shape)
        matrix.check_format()
        return matrix
    # A copy, since the tensor is a view of the file, which someone may write over.
    copy = tensors[content].to(device if kind == "tensor" else None, copy=True)
    return copy if kind == "tensor" else copy.numpy().view(np.matrix if kind == "matrix" else np.ndarray)


def _checksum(tensors: Tensors, metadata: Mapping[str, str]) -> str:
    digest = xxhash.xxh3_128(
        json.dumps({key: metadata[key] for key in sorted(metadata) if key != "checksum"}).encode()
    )
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).numpy().view(np.uint8).data)
    return digest.hexdigest()
