"""The docs' examples run, and the docs name every setting."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import recbole_hyper
from recbole_hyper.models.catalogue import MODELS
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings
from tests.files import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Blocks marked `console` set up an environment or take hours, and are left to CI and to their users."""
    return re.findall(r"```(sh|python|yaml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_in_order(page):
    for folder in ("dataset/example", "properties"):
        shutil.copytree(ROOT / folder, folder)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page):
        if language == "yaml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
            continue
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        finished = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert finished.returncode == 0, code + finished.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_and_model_is_documented():
    text = "".join(
        (ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("settings.md", "models.md")
    )
    classes = [
        RunSettings,
        DomainSettings,
        *(MODELS[name].Settings for name in ("PolarAE", "HCTS", "HGCF", "HAE", "HVAE")),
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
