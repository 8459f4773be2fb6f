"""The migration of a model file from format 1."""

import json
from dataclasses import replace

import numpy as np

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.integration.id_ranges import Arranged, IdRanges
from recbole_hyper.serving.stored_data import data_as_tensors, unpacked
from recbole_hyper.tensor_files import Tensors, without_arrays

# Constants then, and settings now.
_CONSTANTS = {
    "PolarAE": {"hop_growth": 3.0, "smoothing_user_exponent": 0.38, "key_smoothing": 20.0},
    "HCTS": {"fold_in_temperature": 0.1},
}
# The other solved models stored no solution, and are solved on opening.
_SOLUTIONS = {
    "PureSVD": ["item_factors"],
    "iALS": ["item_factors"],
    "NMF": ["item_factors"],
    "CLFM": ["users", "items"],
}


def migrated(old: Tensors, metadata: dict[str, str]) -> tuple[Tensors, dict[str, str]]:
    """The contents of the same model's file in format 2."""
    settings = json.loads(metadata["settings"])
    learned, served = _data(old, *json.loads(metadata["target_shape"]))
    tensors, description = data_as_tensors(learned, served)
    tensors |= {name: value for name, value in old.items() if name.startswith("weights.")}
    solution = {name: tensors.pop(f"weights.{name}") for name in _SOLUTIONS.get(settings["model"], [])}
    tensors.pop("weights.is_solved", None)
    # Links were read through slots that items shared, so the scores that it kept as a check are not exact.
    if tensors.pop("weights.links.slot_of", None) is None:
        tensors["probe"] = old["probe"]
    readings = [{"min_rating": "none"} | settings.pop(f"{name}_domain") for name in ("target", "source")]
    return tensors, metadata | {
        "settings": json.dumps(settings | {"format_version": 1}),
        "model_settings": json.dumps(
            _CONSTANTS.get(settings["model"], {}) | json.loads(metadata["model_settings"])
        ),
        "readings": json.dumps(readings[: len(learned.logs)]),
        "data": description,
        "estimate": "{}",
        "solution": json.dumps(without_arrays(solution or None, tensors, "solution.")),
    }


def _data(old: Tensors, n_users: int, n_items: int) -> tuple[Arranged, Data]:
    """Its items ran: shared, target only, source only. Rows that were never listed were no input."""
    users, names = Vocabulary(unpacked(old["users.names"])), unpacked(old["items.names"])
    items, shared = Vocabulary(names[:n_items]), unpacked(old["items.source_names"])

    def rows(name: str, vocabulary: Vocabulary) -> Interactions:
        counts = np.diff(old[f"rows.{name}.offsets"].numpy())
        return Interactions.of(
            users, vocabulary, np.repeat(np.arange(len(counts)), counts), old[f"rows.{name}.items"].numpy()
        )

    target, known, sources = rows("target", items), rows("known", items), []
    if (
        "rows.target.places" in old
    ):  # in the order of the pairs; tied rows shared a place, which may end in a half
        target = replace(target.pairs, time=(2 * old["rows.target.places"]).long().numpy())
    if "rows.source.items" in old:
        log = rows("source", Vocabulary(np.r_[shared, names[n_items:]]))
        log = replace(log, item=np.where(log.item < n_items, log.item, log.item - n_items + len(shared)))
        as_target = np.arange(len(log.items)) * (np.arange(len(log.items)) < len(shared))
        sources.append(Source("source", log, as_target))
    known = known[~target.contains(known.keys)]
    ranges = IdRanges(len(unpacked(old["users.source_names"])), n_users, len(users))
    served = Interactions.joined([target, replace(known, is_positive=np.zeros(len(known), bool))])
    return Arranged(target, tuple(sources), None, ranges), Data(served, tuple(sources))
