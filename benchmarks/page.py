"""Scrolling the page, and how soon a new photo is found, on a watched folder of copies of some real photos."""

import shutil
import time

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.data import WORK, fresh, rows
from benchmarks.measure import CROSSLENS, table
from benchmarks.serving import serving
from crosslens import Collection

ITEMS, PHOTOS, NEW_PHOTOS = 10_000, 100, 5
PIXELS_A_SECOND = {"Reading": 1_500, "Flinging": 12_000}
OWN_WORK = ("ScriptDuration", "RecalcStyleDuration", "LayoutDuration")
SCROLLING = """async ([speed, seconds]) => {
    const [gaps, start, from] = [[], performance.now(), scrollY];
    let [last, elements] = [start, 0];
    while (last - start < 1000 * seconds && scrollY + innerHeight < document.documentElement.scrollHeight - 1) {
        await new Promise(requestAnimationFrame);
        gaps.push(-last + (last = performance.now()));
        scrollTo(0, from + (speed * (last - start)) / 1000);
        elements = Math.max(elements, document.getElementsByTagName("*").length);
    }
    return [gaps, elements, performance.memory.usedJSHeapSize];
}"""


def archive():
    folder = fresh("archive")
    for number in range(ITEMS // PHOTOS):
        (folder / str(number)).mkdir()
        for row in rows("coco", "val")[:PHOTOS]:
            shutil.copyfile(row["path"], folder / str(number) / row["path"].name)
    Collection(fresh("archive-collection")).index(folder)
    return folder


def scrolling(url):
    """Load all the items, then scroll from the middle. The page's own work is script, style and layout."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(f"{url}?at={ITEMS - 1}")
        page.wait_for_function("() => scrollY > 0", timeout=120_000)
        height, devtools = page.evaluate("scrollY"), page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def own_seconds():
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return sum(one["value"] for one in metrics if one["name"] in OWN_WORK)

        for name, speed in PIXELS_A_SECOND.items():
            page.evaluate("(top) => scrollTo(0, top)", height // 2)
            page.wait_for_timeout(1500)
            before = own_seconds()
            gaps, elements, heap = page.evaluate(SCROLLING, [speed, 10])
            own = 1000 * (own_seconds() - before) / len(gaps)
            times = (f"{took:.0f} ms" for took in (*np.percentile(gaps, [50, 95]), own))
            yield f"{name}, {speed:,} px/s of {height:,}", *times, elements, f"{heap / 1e6:.0f} MB"


def seconds_until_found(client, folder, path):
    start = time.perf_counter()
    shutil.copyfile(path, folder / "7" / path.name)
    while client.get("/api/thumbnail", params={"id": f"7/{path.name}"}).is_error:
        time.sleep(0.05)
    return time.perf_counter() - start


def main():
    folder = archive()
    with serving(*CROSSLENS, "serve", folder, "-c", WORK / "archive-collection", "--port") as (client, _):
        while any(job["state"] == "running" for job in client.get("/api/pulse").json()["jobs"]):
            time.sleep(1)
        header = ["Scrolling", "A frame, median", "p95", "Own work", "Most elements", "JavaScript heap"]
        table(f"{ITEMS:,} items", header, scrolling(str(client.base_url)))
        waits = [seconds_until_found(client, folder, row["path"]) for row in rows("coco", "test")[:NEW_PHOTOS]]
        table("A new photo", ["Seconds until found, median", "Most"], [[float(np.median(waits)), max(waits)]])
