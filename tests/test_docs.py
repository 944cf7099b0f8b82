"""Keeps the manual true, and checks what people install."""

import re
import shlex
import socket
import subprocess
import sys
import zipfile

import click
import numpy as np
import pytest
import uvicorn

from benchmarks.generate import write_shard
from crosslens.cli import main
from crosslens.server.jobs import Jobs
from crosslens.training.methods import METHODS
from scripts.commands import reference
from tests.conftest import ROOT
from tests.fakes import WIDTH, paint
from tests.worlds import click_log, labelled_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference()


def examples(page):
    lines = (line for line in page.read_text().splitlines() if line.startswith("crosslens "))
    return [
        words[1:] for line in lines if (words := shlex.split(line.replace("'", ""), comments=True))[1] in main.commands
    ]


def test_every_example_command_parses():
    commands = [command for page in PAGES for command in examples(page)]
    assert len(commands) > 10
    for name, *arguments in commands:
        main.commands[name].make_context(name, arguments, click.Context(main))


@pytest.mark.parametrize(
    "page", ["README.md", "docs/photos.md", "docs/searching.md", "docs/catalogues.md", "docs/teaching.md"]
)
def test_the_guides_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, sockets: sockets[0].close())
    monkeypatch.setattr(socket, "create_server", lambda *_, real=socket.create_server, **__: real(("127.0.0.1", 0)))
    monkeypatch.setattr(Jobs, "start", lambda *_: None)
    paint(tmp_path / "query.jpg", "red")
    paint(tmp_path / "Pictures" / "a.png", "blue").with_name("metadata.csv").write_text(
        "file_name,date\na.png,2020-05-06"
    )
    for seed, name in enumerate(("cow-1", "cow-2", "other-cow", "shoe-7", "boot-2")):
        paint(tmp_path / "Pictures" / f"{name}.jpg", "green", seed=seed)
    rows = "".join(f"{number}.png,{number}.png,item {number},{number}\n" for number in range(36))
    (tmp_path / "products.csv").write_text(f"id,image,title,price\n{rows}")
    (tmp_path / "prices.csv").write_text("id,price\n1.png,5\n")
    (tmp_path / "images").symlink_to(labelled_folder(tmp_path / "photos", 36))
    click_log(tmp_path / "clicks.tsv", 36)
    write_shard(tmp_path / "embeddings", 0, [{"image_path": "ready.jpg"}], np.ones((1, WIDTH)))
    commands = examples(ROOT / page)
    assert len(commands) >= 4
    for command in commands:
        assert cli(*command)  # which fails on any error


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
    needed = [*(ROOT / "src/crosslens/server/static").rglob("*.*"), *(ROOT / "src").rglob("*.safetensors")]
    assert len(needed) > 10
    assert {path.relative_to(ROOT / "src").as_posix() for path in needed} <= packed
