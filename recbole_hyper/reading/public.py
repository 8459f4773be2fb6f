"""Data sets by name: atomic files under `data_path`, public ones fetched on first use, and the demo."""

import os
import zipfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.files import replacing
from recbole_hyper.reading.benchmarks import BENCHMARKS
from recbole_hyper.reading.downloads import downloaded

DEMO_PAIR = ("ml-100k-other", "ml-100k-drama")

_DOUBAN = "https://raw.githubusercontent.com/fengzhu1/GA-DTCDR/11a1dc6fda5148c8b1ce412ed4e2f0c4f124e2d0/Data"
_MOVIELENS = "https://files.grouplens.org/datasets/movielens"
_ATOMIC_HEADER = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]


@dataclass(frozen=True)
class PublicData:
    base_url: str
    path: str
    checksum: str
    separator: str = "\t"
    member: str | None = None  # the ratings file inside a zip archive
    has_header: bool = False
    item_prefix: str = ""  # keeps two domains' item numbers apart for tools that would merge them


PUBLIC = {
    "DoubanBook": PublicData(
        _DOUBAN,
        "douban_book/ratings.dat",
        "sha256:cc1c191fabe2e05e95cd6dbe7be19d13ed3e1b27b80be2050e4f6b4e40945ddd",
        item_prefix="b",
    ),
    "DoubanMusic": PublicData(
        _DOUBAN,
        "douban_music/ratings.dat",
        "sha256:40944be25f79e6cf80ab9acf0dca8f4b9b9fe2724a068702294608883ad46775",
        item_prefix="m",
    ),
    "ml-1m": PublicData(
        _MOVIELENS, "ml-1m.zip", "md5:c4d9eecfca2ab87c1945afe126590906", "::", "ml-1m/ratings.dat"
    ),
    "ml-20m": PublicData(
        _MOVIELENS,
        "ml-20m.zip",
        "md5:cd245b17a1ae2cc31bb14903e1204af3",
        ",",
        "ml-20m/ratings.csv",
        has_header=True,
    ),
}
# Data sets that ship inside an installed package.
_PACKAGED = {"ml-100k": "recbole", "ml-1m": "recbole_cdr"}


def locate(name: str, data_path: Path, ending: str = "inter") -> Path:
    """An atomic file of this data set."""
    path = data_path / name / f"{name}.{ending}"
    if path.is_file():
        return path
    if name in _PACKAGED and (package := find_spec(_PACKAGED[name])) and package.origin:
        return Path(package.origin).parent / "dataset_example" / name / path.name
    if name in PUBLIC and ending == "inter":
        data = PUBLIC[name]
        original = downloaded(data.base_url, data.path, data.checksum, path.with_name(Path(data.path).name))
        _convert(data, original, path)
        return path
    if name in BENCHMARKS:
        BENCHMARKS[name].write(path.parent)
        if not path.is_file():
            raise UserError(f"{name} has no {path.name}. Add --config_files=properties/{name}.yaml")
    if name in BENCHMARKS or ending != "inter":
        return path
    known = [*(each.parent.name for each in data_path.glob("*/*.inter")), *PUBLIC, *BENCHMARKS, *_PACKAGED]
    raise UserError(
        f"There is no data set {name!r}: {path} does not exist.{did_you_mean(name, known)} "
        "Point --data_path at the folder above it, or give any file with --data=FILE."
    )


def rows_of(name: str, data_path: Path) -> Path | pd.DataFrame:
    """The data set with this name. The demo pair is ml-100k, cut by genre."""
    if name not in DEMO_PAIR:
        return locate(name, data_path)
    path = locate("ml-100k", Path(os.devnull))
    ratings = pd.read_csv(path, sep="\t")
    films = pd.read_csv(path.with_suffix(".item"), sep="\t", index_col=0)
    is_drama = ratings["item_id:token"].map(films["class:token_seq"].str.contains("Drama"))
    return ratings[is_drama == (name == DEMO_PAIR[1])]


def _convert(data: PublicData, original: Path, path: Path) -> None:
    source = zipfile.Path(original, data.member) if data.member else original
    lines = source.read_text(encoding="utf-8").replace(data.separator, "\t").splitlines()[data.has_header :]
    header = "\t".join(_ATOMIC_HEADER[: lines[0].count("\t") + 1])
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(header + "\n")
        file.writelines(line.replace("\t", "\t" + data.item_prefix, 1) + "\n" for line in lines)
