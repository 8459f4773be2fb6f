"""`Data` as the tensors of a model file."""

import json

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data, Source, Tags
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.integration.id_ranges import Arranged, IdRanges
from recbole_hyper.tensor_files import Tensors


def data_as_tensors(learned: Arranged, served: Data) -> tuple[Tensors, str]:
    """The tensors, and JSON that gives their sizes. The served vocabularies begin with the learned ones."""
    tensors = {"users": _packed(served.users.names)}
    for number, (learned_log, served_log) in enumerate(zip(learned.logs, served.logs, strict=True)):
        tensors[f"items.{number}"] = _packed(served_log.items.names)
        tensors |= _rows(f"learned.{number}", learned_log.pairs)
        tensors |= _rows(f"served.{number}", served_log.pairs) | _rows(
            f"seen.{number}", served_log[~served_log.is_positive]
        )
    for number, source in enumerate(learned.sources, 1):
        tensors[f"as_target.{number}"] = torch.tensor(source.as_target)
    if tags := served.tags:
        entries = tags.matrix.tocoo()
        tensors |= {"tags.items": _packed(tags.items.names), "tags.names": _packed(tags.tags.names)}
        tensors["tags.entries"] = torch.tensor(np.stack([entries.row, entries.col]))
        tensors |= {} if tags.titles is None else {"tags.titles": _packed(tags.titles)}
    ranges = learned.user_ranges
    sizes = {
        "users": [ranges.shared, ranges.target, ranges.total],
        "items": [len(log.items) for log in learned.logs],
        "sources": [source.name for source in learned.sources],
    }
    return tensors, json.dumps(sizes)


def data_from_tensors(tensors: Tensors, description: str) -> tuple[Arranged, Data]:
    sizes = json.loads(description)
    ranges, all_users = IdRanges(*sizes["users"]), Vocabulary(unpacked(tensors["users"]))
    users, learned, served = _first(all_users, ranges.total), [], []
    for number, n_items in enumerate(sizes["items"]):
        all_items = Vocabulary(unpacked(tensors[f"items.{number}"]))
        learned.append(_log(tensors, f"learned.{number}", users, _first(all_items, n_items)))
        logs = [_log(tensors, f"{kind}.{number}", all_users, all_items) for kind in ("served", "seen")]
        served.append(Interactions.joined(logs if len(logs[1]) else logs[:1]))
    tags = None
    if "tags.items" in tensors:
        items, names = (Vocabulary(unpacked(tensors[f"tags.{kind}"])) for kind in ("items", "names"))
        entries = tensors["tags.entries"].numpy()
        matrix = sparse.csr_matrix(
            (np.ones(entries.shape[1], np.float32), tuple(entries)), (len(items), len(names))
        )
        tags = Tags(
            items, names, matrix, unpacked(tensors["tags.titles"]) if "tags.titles" in tensors else None
        )
    sources = tuple(
        Source(name, learned[number], tensors[f"as_target.{number}"].numpy().copy())
        for number, name in enumerate(sizes["sources"], 1)
    )
    grown = tuple(
        Source(each.name, rows, np.pad(each.as_target, (0, len(rows.items) - len(each.as_target))))
        for each, rows in zip(sources, served[1:], strict=True)
    )
    return Arranged(learned[0], sources, tags, ranges), Data(served[0], grown, tags)


def unpacked(packed: Tensor) -> np.ndarray:
    return np.array(["", *packed.numpy().tobytes().decode().split("\n")[:-1]], dtype=object)


def _packed(names: np.ndarray) -> Tensor:
    text = "\n".join([*names[1:], ""])
    return torch.from_numpy(np.frombuffer(text.encode(), dtype=np.uint8).copy())


def _first(ids: Vocabulary, count: int) -> Vocabulary:
    return ids if count == len(ids) else Vocabulary(ids.names[:count])


def _rows(prefix: str, rows: Interactions) -> Tensors:
    arrays = {"user": rows.user.astype(np.int32), "item": rows.item.astype(np.int32)}
    if rows.is_positive.all():
        arrays |= {} if (rows.weight == 1).all() else {"weight": rows.weight}
        arrays |= {} if rows.time is None else {"time": rows.time}
    return {f"{prefix}.{name}": torch.tensor(array) for name, array in arrays.items()}


def _log(tensors: Tensors, prefix: str, users: Vocabulary, items: Vocabulary) -> Interactions:
    user, item, weight, time = (
        tensors[name].numpy().copy() if (name := f"{prefix}.{part}") in tensors else None
        for part in ("user", "item", "weight", "time")
    )
    if (
        user is None
        or item is None
        or not ((user > 0) & (user < len(users)) & (item > 0) & (item < len(items))).all()
    ):
        raise ValueError(f"{prefix} has ids that the file does not name")
    weight = np.ones(len(user), np.float32) if weight is None else weight
    return Interactions(
        users, items, user, item, weight, time, np.full(len(user), not prefix.startswith("seen"))
    )
