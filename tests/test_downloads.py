"""Image URLs. Every server here is the test's own, on loopback, and other addresses are judged without connecting."""

import io
import shutil
import socket
import ssl
import time

import pytest

from crosslens.ingest import downloading, streaming
from crosslens.sources import web
from crosslens.sources.addresses import is_public
from crosslens.sources.cells import pictures_in
from crosslens.sources.urls import local_stand_ins
from crosslens.store.downloads import Downloads
from tests.conftest import ids
from tests.fakes import paint, picture
from tests.web import self_signed, web_site


def png(colour, seed=0):
    picture(colour, seed=seed).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(web, "RETRIES", web.RETRIES.new(backoff_factor=0))
    with web_site() as site:
        yield site


@pytest.fixture
def shop(feed, site):
    def index(*paths, **options):
        rows = (f"{number},{site.url}{path},thing {'abcdefgh'[number % 8] * 5}" for number, path in enumerate(paths))
        site.log.clear()
        return feed("id,image_url,title", *rows, **{"allow_private": True} | options)

    return index


def test_images_are_kept_checked_and_replaced(shop, site, collection, tmp_path):
    site.pages = {"/a.png?v=1": png("red"), "/old": "/b", "/b": png("green")}
    paths = ("/a.png?v=1", "/old", "/a.png?v=1")
    assert (shop(*paths).encoded, len(site.log)) == (2, 3)
    assert collection.search("green", mode="visual")[0].path == f"{site.url}/old"
    assert (shop(*paths).unchanged, sorted(status for _, status in site.log)) == (3, [302, 304, 304])
    site.pages["/b"] = png("blue")
    assert (shop(*paths).updated, collection.search("blue", mode="visual")[0].id) == (1, "1")
    site.pages = {"/a.png?v=1": b"<html>Sorry</html>"}
    assert [one.reason.endswith("its last copy is kept") for one in shop(*paths).skipped] == [True, True]
    copy = collection.copy(tmp_path / "copy")
    collection.remove("feed.csv")
    assert not [path for path in (collection.path / "downloads").rglob("*") if path.is_file()]
    site.log.clear()
    assert copy.reencode(encoder="other").unread == 0
    assert (copy.thumbnail(copy.item(f"{site.url}/old").key)[:2], site.log) == (b"\xff\xd8", [])


def test_a_failure_is_reported_found_by_its_words_and_tried_again(shop, site, collection, monkeypatch):
    def dripping(handler):
        handler.answer(200, **{"Content-Length": 100})
        for _ in range(100):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    def cut_short(handler):
        handler.answer(200, png("red")[:50], **{"Content-Length": 500})
        handler.close_connection = True

    for name, limit in (("MAX_BYTES", 10_000), ("SILENCE_SECONDS", 0.3), ("TOTAL_SECONDS", 0.5)):
        monkeypatch.setattr(web, name, limit)
    failures = {
        "answered 404": 404,
        "503": 503,
        "over the limit": bytes(10_001),
        "silent": lambda handler: time.sleep(1),
        "took over": dripping,
        "broke off": cut_short,
        "redirects more": "/6",
        "no http": "file:///picture.png",
        "image": b"<html>",
    }
    site.pages = {f"/{number}": page for number, page in enumerate(failures.values())}
    report = shop(*site.pages)
    assert [cause in one.reason for cause, one in zip(failures, report.skipped, strict=True)] == [True] * 9
    assert (report.added, collection.search("bbbbb")[0].id, collection.item("1").path) == (9, "1", None)
    site.pages = {path: [503, png("red", seed)] for seed, path in enumerate(site.pages)}
    report = shop(*site.pages)
    assert (report.encoded, report.skipped, collection.status().skipped) == (9, [], [])


def test_a_host_gets_few_connections_and_peace_once_it_is_down(shop, site):
    site.otherwise, site.delay = png("red"), 0.03
    shop(*(f"/{number}" for number in range(60)))
    assert 2 < site.busiest <= web.CONNECTIONS_PER_HOST
    site.otherwise, site.delay = 503, 0
    assert len(shop(*(f"/new{number}" for number in range(200))).skipped) == 200
    assert len(site.log) < 80


def test_a_stopped_run_resumes_and_lost_copies_return(shop, site, collection, monkeypatch):
    def stopping(downloads, copies, save=Downloads.save):
        save(downloads, copies)
        raise KeyboardInterrupt

    site.otherwise, paths = png("red"), [f"/{number}" for number in range(30)]
    monkeypatch.setattr(streaming, "COMMIT_ROWS", 10)
    monkeypatch.setattr(downloading, "RECHECK_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Downloads, "save", stopping)
        shop(*paths)
    time.sleep(0.3)
    assert (shop(*paths).added, len(site.log)) == (30, 20)
    assert (shop(*paths).unchanged, site.log) == (30, [])
    assert (shop(*paths, recheck_images=True).unchanged, len(site.log)) == (30, 30)
    shutil.rmtree(collection.path / "downloads")
    assert (shop(*paths).unchanged, collection.thumbnail(1)[:2]) == (30, b"\xff\xd8")


def test_private_addresses_are_refused_even_behind_a_redirect(shop, site, monkeypatch):
    site.pages = {"/a": png("red"), "/b": "http://inner.test/a"}
    report = shop("/a", allow_private=False)
    assert ("--allow-private" in report.skipped[0].reason, site.log) == (True, [])

    def resolve(host, *arguments, real=socket.getaddrinfo, **options):
        return real("127.0.0.2" if host == "inner.test" else host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(web, "is_public", lambda address: address == "127.0.0.1")
    (problem,) = shop("/a", "/b", allow_private=False).skipped
    assert "inner.test is a private address" in problem.reason


def test_a_certificate_must_be_that_of_the_name(feed, collection, tmp_path, monkeypatch):
    tls, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self_signed(tmp_path)
    tls.load_cert_chain(*files)
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    monkeypatch.setattr(web, "RETRIES", web.RETRIES.new(total=0))
    with web_site(tls) as site:
        site.otherwise = png("red")
        rows = (f"{host},https://{host}:{site.server_port}/a b.png,A thing" for host in ("localhost", "127.0.0.1"))
        (problem,) = feed("id,image,title", *rows, allow_private=True).skipped
    assert (site.log, collection.item("localhost").width) == ([("/a%20b.png", 200)], 32)
    assert "certificate" in problem.reason


def test_which_addresses_are_public():
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255"
    private += " :: ::1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822", "::ffff:93.184.216.34"]))


def test_a_file_of_the_same_name_stands_in(shop, site, collection, tmp_path):
    paint(tmp_path / "local" / "2020" / "Red Hat.png", "red")
    site.otherwise = png("blue")
    shop("/files/red%20hat.png?v=3", "/files/other.png", images=tmp_path / "local")
    assert (site.log, ids(collection.search("red", mode="visual", k=1))) == ([("/files/other.png", 200)], ["0"])
    urls = ["https://a.example/1/main.jpg", "https://a.example/2/main.jpg", "https://a.example/2/main.jpg?v=2"]
    assert local_stand_ins(urls, ["main.jpg"]) == {}
    assert local_stand_ins(urls, ["main.jpg", "x/2/main.jpg"]) == dict.fromkeys(urls[1:], "x/2/main.jpg")


@pytest.mark.parametrize(
    ("cell", "count"),
    [
        ("https://a.example/w_1,h_2/a.jpg, https://a.example/b.jpg|http://a.example/c", 3),
        ("a.jpg|b.PNG", 2),
        ('["a.jpg", "b.jpg"]', 2),
        ("Smith, Anna.jpg", 1),
        ("[2020] trip.jpg", 1),
    ],
)
def test_a_cell_may_name_several_pictures(cell, count):
    assert len(pictures_in(cell)) == count
