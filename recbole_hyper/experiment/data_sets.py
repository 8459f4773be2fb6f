"""A comparison on several data sets: those of a `datasets` block, or both directions of a transfer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_hyper.errors import UserError
from recbole_hyper.experiment.compare import INDEX_FILE, Comparison, read_index, require_new, run_comparison
from recbole_hyper.experiment.configure import layers_of, names_data
from recbole_hyper.experiment.entrants import plan
from recbole_hyper.experiment.folder import new_folder
from recbole_hyper.files import claimed, write_json
from recbole_hyper.log import logger, quietly
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.layering import Flags, combine
from recbole_hyper.settings.run import FORMAT_VERSION

Layers = Sequence[Mapping[str, Any]]

# Of the shared users, so that a transfer is also judged on users with no target rows.
_COLD_USERS = 0.1
_OF_THE_TARGET_ALONE = ("valid_data", "test_data", "test_negatives", "item_data", "title_col")


@dataclass(frozen=True)
class Comparisons:
    """What a folder of `compare` holds. With one data set, its label is empty."""

    folder: Path
    by_label: dict[str, Comparison]
    # The directions of a transfer that could not be run, and why.
    failed: dict[str, str]

    @property
    def classes(self) -> list[type]:
        return [model for each in self.by_label.values() for model in each.classes]

    @classmethod
    def open(cls, folder: Path) -> "Comparisons":
        index = read_index(folder)
        if "datasets" not in index:
            return cls(folder, {"": Comparison(folder, index)}, {})
        by_label = {label: Comparison.open(folder / name) for label, name in index["datasets"].items()}
        return cls(folder, by_label, index["failed"])


@contextmanager
def run_comparisons(layers: Layers, output: Path | None, jobs: int | None) -> Iterator[Comparisons]:
    """Their folder is held for the length of the block."""
    named, optional = _data_sets(layers)
    if list(named) == [""]:
        with run_comparison(named[""], output, jobs) as comparison:
            yield Comparisons(comparison.folder, {"": comparison}, {})
        return
    if output:
        require_new(output, of_several=True)
    with quietly():
        first = plan(next(iter(named.values())))[1][0]
    folder = output or new_folder(first.config(0).settings.checkpoint_dir, "compare")
    with claimed(folder):
        names: dict[str, str] = {}
        by_label, failed = {}, {}
        for label, own in named.items():
            logger.info("Data set: %s", label)
            name = "datasets/" + (re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-").lower()[:60] or "data")
            while name in names.values():
                name += "-2"
            try:
                with run_comparison(own, folder / name, jobs) as comparison:
                    names[label], by_label[label] = name, comparison
            except UserError as error:
                if label not in optional:
                    raise UserError(f"{label}: {error}") from None
                failed[label] = str(error)
        write_json(
            folder / INDEX_FILE, {"format_version": FORMAT_VERSION, "datasets": names, "failed": failed}
        )
        yield Comparisons(folder, by_label, failed)


def _data_sets(layers: Layers) -> tuple[dict[str, Layers], set[str]]:
    """Each data set's layers, and the labels of those that the user did not name."""
    blocks = next((layer["datasets"] for layer in reversed(layers) if "datasets" in layer), None)
    layers = [_without(layer, "datasets") for layer in layers]
    named = {"": layers} if blocks is None else _of_blocks(layers, blocks)
    with quietly():
        asks_for_transfer = {label: plan(own)[0].transfer for label, own in named.items()}
    result: dict[str, Layers] = {}
    optional = set()
    for label, own in named.items():
        if not asks_for_transfer[label]:
            result[label] = own
            continue
        for number, (direction, its_layers) in enumerate(_directions(own)):
            result[name := f"{label}: {direction}" if label else direction] = its_layers
            optional |= {name} if number else set()
    return result, optional


def _of_blocks(layers: Layers, blocks: object) -> dict[str, Layers]:
    is_sound = isinstance(blocks, Mapping) and all(isinstance(each, Mapping) for each in blocks.values())
    if not (isinstance(blocks, Mapping) and blocks and is_sound):
        raise UserError("datasets maps each label to its settings, as in {Music: {data: music.csv}}.")
    files, flags = ([each for each in layers if isinstance(each, Flags) == kind] for kind in (False, True))
    if names_data(combine(flags)):
        raise UserError("Give the data either by flags or in the datasets block, not both.")
    named: dict[str, Layers] = {}
    for label, block in blocks.items():
        own = layers_of(None, block.get("config_files"), {})[:-1]
        own.append(_without(block, "config_files"))
        if not (str(label).strip() and names_data(combine(own))):
            raise UserError(f"The data set {label!r} needs a label, and a `data` or a `dataset`.")
        named[str(label)] = [*files, *own, *flags]
    return named


def _directions(layers: Layers) -> Iterator[tuple[str, Layers]]:
    """From the sources to the target, and then from the target to each source."""
    with quietly():
        entrant = plan(layers)[1][0]
    settings = entrant.config(0).settings
    target, split = settings.target_domain, settings.eval_args.split
    name = target.dataset or (
        target.data.name.partition(".")[0] if isinstance(target.data, Path) else "target"
    )
    name = "target" if name in settings.sources else name
    cold = (
        {} if split.cutoff or split.cold_start or split.strong else {"eval_args": {"cold_users": _COLD_USERS}}
    )
    given = (settings.test_data, settings.test_negatives, target.benchmark_filename)
    yield (
        f"{' and '.join(settings.sources)} → {name}",
        [cold if all(each is None for each in given) else {}, *layers],
    )

    values = {key: value for key, value in combine(layers).items() if key not in _OF_THE_TARGET_ALONE}
    for source_name, source in settings.sources.items():
        # If the source came earlier, the target came later.
        swapped = {"swap_links": not settings.swap_links, "sources_are_earlier": False}
        domains = {"target_domain": _block(source), "source_domain": _block(target)}
        yield f"{name} → {source_name}", [cold, values | swapped | domains]


def _block(domain: DomainSettings) -> dict[str, Any]:
    return {key: value for key, value in domain if key in domain.model_fields_set and value is not None}


def _without(layer: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    rest = {name: value for name, value in layer.items() if name != key}
    return Flags(rest) if isinstance(layer, Flags) else rest
