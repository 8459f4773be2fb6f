"""Public data by name, from a server on this machine."""

import functools
import hashlib
import http.server
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from recbole_hyper import UserError
from recbole_hyper.reading import downloads, public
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
