"""The files in deploy/: the nightly script, the service's command, and the storefront behind a real nginx with TLS."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from benchmarks.postgres_server import free_port
from crosslens import Collection
from tests.conftest import ROOT, sql, start, wait_until
from tests.fakes import COLOURS, paint
from tests.web import self_signed

DEPLOY = ROOT / "deploy"
MARKUP = "<img src=x onerror=alert(1)> scarf"


@pytest.fixture
def shop(collection, tmp_path):
    """Indexed by the nightly script, twice."""
    rows = [f"s{n},{n}.png,Linen shirt {n},{n + 10},Tops,{'in' if n else 'out_of'}_stock" for n in range(40)]
    for number in range(41):
        paint(tmp_path / f"{number}.png", list(COLOURS)[number % 6], seed=number)
    lines = ["id,image,title,price,category,availability", *rows, f"x,40.png,{MARKUP},5,Scarves,in_stock"]
    (tmp_path / "products.csv").write_text("\n".join(lines) + "\n")
    (command := tmp_path / "crosslens").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tests.fakes "$@"\n')
    command.chmod(0o700)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    for _ in range(2):
        subprocess.run(
            [DEPLOY / "nightly", tmp_path / "products.csv", tmp_path / "kept"], env=env, cwd=ROOT, check=True
        )
    assert {Collection(backup).status().items for backup in (tmp_path / "kept").iterdir()} == {41}
    return collection


def serve(stack, *more):
    unit = (DEPLOY / "crosslens@.service").read_text().replace("\\\n", "").replace("%i", "0")
    _, *arguments = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    server = stack.enter_context(start(*arguments, "--json", *more))
    stack.callback(server.kill)
    return server, json.loads(server.stdout.readline())["url"].removeprefix("http://").rstrip("/")


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def nginx(stack, folder, port, upstreams):
    if not (program := shutil.which("nginx")):
        pytest.skip("nginx is not installed")
    self_signed(folder)
    site = (DEPLOY / "nginx.conf").read_text()
    changes = {"listen 443": f"listen 127.0.0.1:{port}", "/etc/ssl/shop": folder, "/srv/shop": folder}
    for old, new in (changes | dict(zip(("127.0.0.1:8765", "127.0.0.1:8766"), upstreams, strict=True))).items():
        site = site.replace(old, str(new))
    shutil.copytree(DEPLOY / "storefront", folder / "storefront")
    paths = "".join(f"{one}_temp_path {folder / one};" for one in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f"http {{ access_log off; types {{ text/html html; text/javascript js; }} {paths}\n{site} }}"
    )
    proxy = stack.enter_context(subprocess.Popen([program, "-e", folder / "errors", "-c", folder / "nginx.conf"]))
    stack.callback(proxy.terminate)
    wait_until(lambda: is_listening(port))


def test_the_storefront_works_behind_nginx_while_a_server_dies(shop, browser, tmp_path):
    with ExitStack() as stack:
        port = free_port()
        (doomed, first), (_, second) = serve(stack), serve(stack, "--allow-origin", f"https://localhost:{port}")
        nginx(stack, tmp_path, port, [first, second])
        page, problems = stack.enter_context(browser.new_page(ignore_https_errors=True)), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("response", lambda response: response.status >= 400 and problems.append(response.url))
        page.goto(f"https://localhost:{port}/")
        status, box, cards = page.get_by_role("status"), page.locator("input"), page.locator("li")
        expect(status).to_have_text("40 found")
        expect(cards.first.locator("span")).to_have_text(MARKUP)
        box.press_sequentially("lin")
        expect(page.locator("datalist option").first).to_have_text("linen")
        box.fill("linnen shirt")
        box.press("Enter")
        expect(status).to_contain_text("39 found for “linen shirt”")
        page.get_by_label("Category").select_option(label="Tops (39)")
        page.get_by_label("Order").select_option("price")
        expect(cards.first.locator("b")).to_have_text("11")
        page.wait_for_function("document.querySelector('li img').naturalWidth > 0")
        page.get_by_text("Show more").click()
        expect(cards).to_have_count(39)
        page.wait_for_load_state("networkidle")
        page.wait_for_function("[...document.images].every((image) => image.complete)")

        doomed.kill()
        cards.nth(30).get_by_role("link").click()
        cards.first.get_by_role("button").click()
        events = "SELECT position, bonus FROM clicks WHERE clicks > 0 ORDER BY position"
        wait_until(lambda: sql(shop, events) == [(1, 2), (31, 0)])

        neighbours = page.evaluate(
            "fetch('search/knn-service', {method: 'POST', body: '{\"text\": \"red\"}'}).then((r) => r.json())"
        )
        assert neighbours[0]["url"].startswith(f"https://localhost:{port}/search/api/items/")
        page.goto(f"https://localhost:{port}/search/?q=scarf")
        expect(page.locator(".tile").first).to_contain_text("scarf")
        expect(page.locator(".tile img").first).not_to_have_js_property("naturalWidth", 0)

        index = tmp_path / "storefront" / "index.html"
        index.with_name("afar.html").write_text(index.read_text().replace('"search/"', f'"http://{second}/"'))
        page.goto(f"https://localhost:{port}/afar.html")
        expect(status).to_have_text("40 found")
        page.wait_for_function("document.querySelector('li img').naturalWidth > 0")
        assert problems == []
