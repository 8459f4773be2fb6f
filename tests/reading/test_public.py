"""Public data by name, from a server on this machine."""

import functools
import hashlib
import http.server
import pickle
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from recbole_hyper import UserError
from recbole_hyper.data.parts import TEST
from recbole_hyper.reading import downloads, public
from recbole_hyper.reading.benchmarks import BENCHMARKS
from tests.data.test_splits import prepared
from tests.files import ROOT, write


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder whose files stand in for the public origin."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(downloads.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield folder
        server.shutdown()


def test_the_douban_pair_passes_its_pinned_checksums_and_has_the_papers_sizes(served, public_data):
    for name in ("DoubanBook", "DoubanMusic"):
        data, lines = public.PUBLIC[name], (public_data / name / f"{name}.inter").read_text().splitlines()
        (served / data.path).parent.mkdir()
        write(served / data.path, "\n".join(lines[1:]).replace(data.item_prefix, ""))
    summary = prepared("HCTS", config_files=ROOT / "properties/douban_book_music.yaml").summary()
    assert summary["source"] == {"users": 1653, "items": 6570, "interactions": 88_516}
    assert [summary[key] for key in ("users", "items", "interactions", "shared_users")] == [
        1138,
        5369,
        63_312,
        987,
    ]
    assert (
        Path("dataset/DoubanBook/DoubanBook.inter").read_text()
        == (public_data / "DoubanBook/DoubanBook.inter").read_text()
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [("ml-1m", "1::20::5::99\n"), ("ml-20m", "userId,movieId,rating,timestamp\n1,20,5,99\n")],
)
def test_movielens_is_unpacked_and_fetched_once(served, monkeypatch, name, text):
    data = public.PUBLIC[name]
    with zipfile.ZipFile(served / data.path, "w") as archive:
        archive.writestr(data.member, text)
    checksum = "md5:" + hashlib.md5((served / data.path).read_bytes()).hexdigest()
    monkeypatch.setitem(public.PUBLIC, name, replace(data, checksum=checksum))
    monkeypatch.setattr(public, "_PACKAGED", {})
    path = public.locate(name, Path("dataset"))
    assert path.read_text() == "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t20\t5\t99\n"
    for each in (served / data.path, path):  # as if the archive had been put there by hand
        each.unlink()
    assert public.locate(name, Path("dataset")).exists()


def test_a_download_with_another_checksum_is_discarded(served):
    (served / "douban_book").mkdir()
    write(served / "douban_book/ratings.dat", "1\t2\t3")
    with pytest.raises(UserError, match="checksum"):
        public.locate("DoubanBook", Path("dataset"))
    assert not list(Path("dataset").glob("*/*"))


def test_offline_the_message_says_where_to_put_the_file():
    with pytest.raises(
        UserError, match=r"douban_music/ratings.dat .* put it at dataset/DoubanMusic/ratings.dat"
    ):
        public.locate("DoubanMusic", Path("dataset"))


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean DoubanBook"):
        public.locate("doubanbok", Path("dataset"))


# Training, validation and test rows. Where there is no validation file, its rows come from the training file.
BENCHMARK_SIZES = {
    "gowalla-ngcf": (810_128, None, 217_242),
    "yelp2018-ngcf": (1_237_259, None, 324_147),
    "amazon-cd-hgcf": (328_779, None, 93_522),
    "beauty-s3rec": (153_776, 22_363, 22_363),
    "toys-s3rec": (128_773, 19_412, 19_412),
    "game-cdrib": (155_036, 1381, 1304),
    "video-cdrib": (156_091, 1435, 1458),
    "food-abxi": (78_407, 2837, 2419),
    "kitchen-abxi": (80_853, 4307, 4725),
}


@pytest.fixture
def origins(served, public_data):
    for each in BENCHMARKS.values():
        (served / each.repository).mkdir(parents=True, exist_ok=True)
        if not (link := served / each.repository / each.commit).exists():
            link.symlink_to(public_data / "origin" / each.repository)
    return served


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_passes_its_checksums_and_has_its_published_split(name, origins):
    tags = {"item_data": True} if name.endswith("s3rec") else {}
    data = prepared("PolarAE", config_files=ROOT / f"properties/{name}.yaml", **tags)
    (train, valid, test), found = BENCHMARK_SIZES[name], data.summary()["split"]
    assert found == {
        "train": train - found["valid"] * (valid is None),
        "valid": valid or found["valid"],
        "test": test,
    }
    assert data.training.is_tagged()[1:].all() == bool(tags)
    if name.endswith("cdrib"):
        assert not data.test.inputs.target.has_user[data.test.users].any()
        assert data.test.inputs.has_source_rows()[data.test.users].mean() > 0.8
    if name.endswith("abxi"):  # the input is every event but the last
        lengths = sum(np.bincount(log.user, minlength=len(log.users)) for log in data.test.inputs.logs)
        tested = data.split.data.target[data.split.parts[0] == TEST]
        users = data.test.inputs.users.numbers(tested.users.names[tested.user])
        assert (lengths[users] == tested.time // 10**9).all()


def test_a_benchmark_with_fixed_parts_names_its_protocol(origins):
    with pytest.raises(UserError, match="properties/amazon-cd-hgcf.yaml"):
        prepared(dataset="amazon-cd-hgcf")


def test_a_pickled_class_is_refused():
    path = write("train.pkl", pickle.dumps({0: [Path("x")]}))
    with pytest.raises(pickle.UnpicklingError, match="only plain values"):
        BENCHMARKS["amazon-cd-hgcf"].convert(Path(path), Path(path))
