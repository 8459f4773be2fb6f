"""Public benchmarks by name: fetched as their authors published them, and rewritten as atomic files."""

import itertools
import json
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

import pandas as pd
from scipy import sparse

from recbole_hyper.files import replacing
from recbole_hyper.reading.downloads import downloaded

# By the ending of the atomic file that each becomes.
Tables = dict[str, pd.DataFrame]

USER, ITEM, TIME = "user_id:token", "item_id:token", "timestamp:float"

_CDRIB_SHARED_USERS = 2179
_ABXI_EVENTS = 50


@dataclass(frozen=True)
class Benchmark:
    """`files` has the SHA-256 of each path in a GitHub repository. `convert` takes them in that order."""

    repository: str
    commit: str
    files: Mapping[str, str]
    convert: Callable[..., Tables]

    def write(self, folder: Path) -> None:
        origins = [
            downloaded(
                "https://raw.githubusercontent.com",
                f"{self.repository}/{self.commit}/{path}",
                f"sha256:{digest}",
                folder / "-".join(path.split("/")[-2:]),
            )
            for path, digest in self.files.items()
        ]
        for ending, table in self.convert(*origins).items():
            with replacing(folder / f"{folder.name}.{ending}") as partial_file:
                table.to_csv(partial_file, sep="\t", index=False, lineterminator="\n")


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"A benchmark holds only plain values, and no {module}.{name}.")


def _rows(lists: Mapping[object, Iterable[object]]) -> pd.DataFrame:
    pairs = (zip(itertools.repeat(user), items) for user, items in lists.items())
    return pd.DataFrame(itertools.chain.from_iterable(pairs), columns=[USER, ITEM])


def _sequences(path: Path) -> pd.DataFrame:
    """A row's time is its place in its line."""
    lines = (line.split() for line in path.read_text(encoding="utf-8").splitlines())
    rows = _rows({user: items for user, *items in lines})
    return rows.assign(**{TIME: rows.groupby(USER).cumcount()})


def _of_matrices(train: Path, test: Path) -> Tables:
    return {
        f"{part}.inter": pd.DataFrame(dict(zip((USER, ITEM), sparse.load_npz(path).nonzero(), strict=True)))
        for part, path in (("train", train), ("test", test))
    }


def _of_pickles(train: Path, test: Path) -> Tables:
    with train.open("rb") as first, test.open("rb") as second:
        return {
            "train.inter": _rows(_PlainUnpickler(first).load()),
            "test.inter": _rows(_PlainUnpickler(second).load()),
        }


def _of_s3rec(sequences: Path, attributes: Path) -> Tables:
    tags = {
        item: " ".join(map(str, numbers)) for item, numbers in json.loads(attributes.read_bytes()).items()
    }
    return {
        "inter": _sequences(sequences),
        "item": pd.DataFrame(tags.items(), columns=[ITEM, "attribute:token_seq"]),
    }


def _of_cdrib(domain: str, *paths: Path) -> Tables:
    """Only the shared users have the same number in both domains, so the others get a prefix."""
    tables = {}
    for part, path in zip(("train", "valid", "test"), paths, strict=True):
        user, item = pd.read_csv(path, sep="\t", header=None).T.to_numpy()
        users = [str(each) if each < _CDRIB_SHARED_USERS else f"{domain}{each}" for each in user]
        tables[f"{part}.inter"] = pd.DataFrame({USER: users, ITEM: [f"{domain}{each}" for each in item]})
    return tables | {"inter": tables["train.inter"]}


def _of_abxi(domain: int, sequences: Path, item_map: Path) -> Tables:
    """A user's last two events are held out, in either domain. As a source it has no test rows."""
    rows = _sequences(sequences).groupby(USER).tail(_ABXI_EVENTS)
    rows = rows.assign(**{ITEM: rows[ITEM].str.partition("|")[0].astype(int)})
    is_here = rows[ITEM].map(dict(json.loads(item_map.read_bytes()).values())) == domain
    to_go = rows.groupby(USER).cumcount(ascending=False)
    parts = {
        "train.inter": to_go > 1,
        "valid.inter": to_go == 1,
        "test.inter": to_go == 0,
        "inter": to_go > 0,
    }
    return {ending: rows[is_here & is_in_part] for ending, is_in_part in parts.items()}


_TURBO_CF = "jindeok/Turbo-CF", "233f7f4d62c31f16879d5ef74e41edbc2f736503"
_HICF = "marlin-codes/HICF", "efe02422bef1a1a663d1cba6a1bdc23b015f3649"
_S3REC = "RUCAIBox/CIKM2020-S3Rec", "2a81540ae18615d88ef88227b0c066e5b74781e5"
_CDRIB = "cjx96/CDRIB", "bd9894565ce06e9ab187f8a52ba03919aaee5e13"
_ABXI = "DiMarzioBian/ABXI", "72e52c9f85c740cb5dbdab11f7e5a70eb28ae00d"

# fmt: off
_FOOD_AND_KITCHEN = {
    "data/afk/afk_50_preprocessed.txt":
        "5f9856f574879920a70c93461add1ebc1c997b1ce6d626ba8d475315f53a4a15",
    "data/afk/map_item_50.txt":
        "64a939f71c0c48ba181d6d24e384af1160812bdf244f20c58ef101f5fc54b3c3",
}
BENCHMARKS = {
    "gowalla-ngcf": Benchmark(*_TURBO_CF, {
        "dataset/gowalla_train.npz":
            "dc494c4f04608a0894d13e5e12201db6522f26098b09ab1994738ff9cd8b2abb",
        "dataset/gowalla_test.npz":
            "dc80ad6472f698392a188b6296ad6165b589a8aeb67c2d8d40bb34ad681546df",
    }, _of_matrices),
    "yelp2018-ngcf": Benchmark(*_TURBO_CF, {
        "dataset/yelp_train.npz":
            "ed81a7676153bbffd858cc9e4b9ff53c832189800587d6b60acaad588a25b0a3",
        "dataset/yelp_test.npz":
            "7a310bcd4713828f0315867f1867782943fcfb957005079d39118b8931cde570",
    }, _of_matrices),
    "amazon-cd-hgcf": Benchmark(*_HICF, {
        "data/Amazon-CD/train.pkl":
            "fdd3250d51e1dfe1713d8749b842aa343a0c42d39dce7bc4ca21c76fbdbe6e8b",
        "data/Amazon-CD/test.pkl":
            "8511b464bc7319d0abddf502cc0a75880557b1e9c9004de062070b61fdc5e34e",
    }, _of_pickles),
    "beauty-s3rec": Benchmark(*_S3REC, {
        "data/Beauty.txt":
            "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
        "data/Beauty_item2attributes.json":
            "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4",
    }, _of_s3rec),
    "toys-s3rec": Benchmark(*_S3REC, {
        "data/Toys_and_Games.txt":
            "176c680c688d497598c4a89a03b402c0fe78d795e5db335c2e78dd5f2d778a3f",
        "data/Toys_and_Games_item2attributes.json":
            "d371acd25101eedac04afc727626464b7acec770c4eda708705d51eb76eb1ad0",
    }, _of_s3rec),
    "game-cdrib": Benchmark(*_CDRIB, {
        "dataset/game_video/train.txt":
            "758f443fde7211f7253d22999d4c94eb6a07ba10661d38ef3a72a5c78c70105f",
        "dataset/game_video/valid.txt":
            "e6dace5c64d53c0df3b09ed606a530b22d5147da068c0ae4e5bf8f805381a973",
        "dataset/game_video/test.txt":
            "b61703adcb7c9b0a8e4b61c865b650aee05b84fba7e15d690f0b50df3aa85bdc",
    }, partial(_of_cdrib, "game")),
    "video-cdrib": Benchmark(*_CDRIB, {
        "dataset/video_game/train.txt":
            "fcba16c5d28a052ae4251d5db055397fac34cb9a6bba36506d195982aacae887",
        "dataset/video_game/valid.txt":
            "2da785b3a1e7e1dbb4c0fcc35e47ea8654b7c4dbd4313f808da2a4e346cde812",
        "dataset/video_game/test.txt":
            "ba2cb882b8369635a2d72703f4ccbd961475064479c8727ef7cc3d973e800abd",
    }, partial(_of_cdrib, "video")),
    "food-abxi": Benchmark(*_ABXI, _FOOD_AND_KITCHEN, partial(_of_abxi, 0)),
    "kitchen-abxi": Benchmark(*_ABXI, _FOOD_AND_KITCHEN, partial(_of_abxi, 1)),
}
# fmt: on
