"""Keeps the manual true, and checks what people install."""

import re
import shlex
import subprocess
import sys
import zipfile

import click
import pytest

from crosslens.cli import main
from crosslens.training.methods import METHODS
from scripts.commands import reference
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference()


def test_every_example_command_parses():
    lines = [line for page in PAGES for line in page.read_text().splitlines() if line.startswith("crosslens ")]
    commands = [
        words for line in lines if (words := shlex.split(line.replace("'", ""), comments=True))[1] in main.commands
    ]
    assert len(commands) > 10
    for _, name, *arguments in commands:
        main.commands[name].make_context(name, arguments, click.Context(main))


def test_the_python_example_runs(fake_encoder, photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["favourite"].labels == ["favourite"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()))


def test_every_method_is_documented():
    text = (ROOT / "docs/methods.md").read_text()
    assert [name for name in METHODS if f"`{name.removesuffix('-attention')}`" not in text] == []


def test_the_wheel_has_the_page_and_the_statistics(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    needed = [*(ROOT / "src").glob("crosslens/server/static/*"), *(ROOT / "src").rglob("*.safetensors")]
    assert len(needed) > 10
    assert {path.relative_to(ROOT / "src").as_posix() for path in needed} <= packed
