"""A real server, and its page in headless Chromium."""

import json
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.conftest import start

expect.set_options(timeout=15_000)


class Server:
    """`crosslens serve` with the fake encoder. It comes back on the same port."""

    def __init__(self, *arguments):
        self.port = 0
        self.start(*arguments)

    def start(self, *arguments):
        self.process = start("serve", *arguments, "--port", self.port, "--json")
        self.url = json.loads(self.process.stdout.readline())["url"]
        self.port = int(self.url.split(":")[2].partition("/")[0])

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def opened(browser, url, **options):
    """Yield a page, which must raise no error of its own."""
    page, problems = browser.new_page(**{"viewport": {"width": 1200, "height": 800}} | options), []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    try:
        page.goto(url)
        yield page
    finally:
        page.close()
    assert problems == []


def tiles(page):
    return page.locator(".tile")


def search(page, text):
    page.get_by_role("combobox", name="Search").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".found")).to_have_attribute("aria-busy", "false")


def on_screen(page):
    """Return the ids of the tiles that can be seen, each with how far down it is."""
    return page.evaluate("""() => [...document.querySelectorAll(".tile")]
        .map((tile) => [tile.dataset.id, Math.round(tile.getBoundingClientRect().top)])
        .filter(([, top]) => top > 0 && top < innerHeight)""")


def expect_on_screen(page, wanted):
    script = """([id, top]) => [...document.querySelectorAll(".tile")].some(
        (tile) => tile.dataset.id === id && Math.abs(tile.getBoundingClientRect().top - top) < 5)"""
    for _ in range(300):
        if page.evaluate(script, wanted[0]):
            return
        page.wait_for_timeout(100)
    raise AssertionError(f"{on_screen(page)} is not {wanted}")


def scrolled_through(page):
    """Scroll to the end. Return every tile's id in order, and the most elements that the page had."""
    return page.evaluate("""async () => {
        const [seen, frame] = [new Map(), () => new Promise(requestAnimationFrame)];
        let most = 0;
        for (let stillSince = performance.now(); performance.now() - stillSince < 2500; ) {
            await frame();
            for (const tile of document.querySelectorAll(".tile")) {
                const { top, left } = tile.style;
                seen.set(`${parseInt(top)} ${parseInt(left)} ${tile.dataset.id}`, tile.dataset.id);
            }
            most = Math.max(most, document.querySelectorAll("*").length);
            const before = scrollY;
            scrollBy(0, innerHeight);
            if (scrollY !== before) stillSince = performance.now();
        }
        return [[...seen.values()], most];
    }""")


def serious_findings(page):
    """Run axe-core."""
    violations = Axe().run(page).response["violations"]
    return [
        (one["id"], [node["html"] for node in one["nodes"]][:3])
        for one in violations
        if one["impact"] in ("serious", "critical")
    ]
