"""The docs' examples run, and the docs name every setting."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from werkzeug.serving import make_server

import recbole_hyper
from recbole_hyper.models.catalogue import MODELS
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings
from tests.files import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    """Blocks marked `console` set up an environment or take hours, and are left to CI and to their users."""
    if page.name == "reference.md":  # its blocks are signatures
        return []
    return re.findall(r"```(sh|python|yaml|latex)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_in_order(page):
    for folder in ("dataset/example", "dataset/shop", "properties"):
        shutil.copytree(ROOT / folder, folder)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page):
        if named := re.match(r"[#%] (\S+\.\w+)\n", code):
            Path(named[1]).write_text(code)
            continue
        if language == "python" and "recbole." not in code:  # RecBole's pipelines change their process
            exec(code, {})
            continue
        if code.startswith("pdflatex") and not shutil.which("pdflatex"):
            pytest.skip("needs pdflatex")
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        finished = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert finished.returncode == 0, code + finished.stderr[-2000:]


def test_the_server_answers_on_loopback(caplog):
    shop = ROOT / "dataset/shop"
    model = recbole_hyper.fit(
        shop / "events.csv", item_data=shop / "items.csv", epochs=8, output="saved/shop"
    )
    exec(examples(ROOT / "docs/http.md")[0][1], namespace := {"__name__": "server"})
    server = make_server("127.0.0.1", 0, namespace["app"], threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def get(path):
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, json.load(response)

    caplog.clear()
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(
                pool.map(get, [f"/users/{user}?k=3&recent=TEA-01&category=tea" for user in model.users])
            )
        expected = model.recommend(
            all=True, k=3, recent={user: ["TEA-01"] for user in model.users}, where={"category": "tea"}
        )
        assert [row["item"] for _, rows in answers for row in rows] == expected["item"].tolist()
        assert get("/users/nobody?k=1")[1][0]["fallback"]
        assert get("/users/c001?candidate=gone&candidate=COF-01")[1][1]["score"] is None
        assert get("/items/BAK-03?k=1")[1][0]["item"].startswith("BAK")
        assert get("/users/c001?k=many")[0] == 400
    finally:
        server.shutdown()
    assert [record for record in caplog.records if record.name == "recbole_hyper"] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_and_model_is_documented():
    text = "".join(
        page.read_text(encoding="utf-8")
        for page in PAGES
        if re.search("settings|models", str(page.relative_to(ROOT)))
    )
    classes = [
        RunSettings,
        DomainSettings,
        *(MODELS[name].Settings for name in ("PolarAE", "HCTS", "HGCF", "HICF", "HAE", "HVAE")),
    ]
    names = [*MODELS, *(key for each in classes for key in each.model_fields)]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_imports_point_down_the_architecture_table():
    order = re.findall(
        r"^\| `([a-z]+)` \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    upward = []
    for level, package in enumerate(order):
        forbidden = tuple(f"recbole_hyper.{each}" for each in order[:level])
        forbidden += (
            ("recbole.", "recbole_cdr") if package in ("layers", "geometry", "data", "reading") else ()
        )
        for path in (Path(recbole_hyper.__file__).parent / package).rglob("*.py"):
            imports = [
                node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)
            ]
            upward += [(path.name, node.module) for node in imports if node.module.startswith(forbidden)]
    assert len(order) == 12
    assert upward == []
