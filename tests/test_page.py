"""The page, end to end, in headless Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.conftest import start
from tests.fakes import paint
from tests.worlds import labelled_folder

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture
def page(browser, tmp_path):
    folder = labelled_folder(tmp_path / "photos")
    paint(folder / "markup.png", "red", "blue").with_suffix(".txt").write_text(MARKUP)
    shutil.copy(folder / "1.png", folder / "copy.png")
    (folder / "broken.jpg").write_text("no")
    with start("serve", folder, "--port", 0, "--json") as server:
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        try:
            page.goto(json.loads(server.stdout.readline())["url"])
            expect(page.locator("#results .tile")).not_to_have_count(0, timeout=30_000)
            expect(page.locator("#indexing")).to_be_hidden(timeout=30_000)
            yield page
        finally:
            page.close()
            server.terminate()
    assert problems == []


def top(page):
    return page.locator("#results .tile img").first


def test_searching(page, tmp_path):
    box = page.get_by_role("searchbox")
    page.mouse.wheel(0, 100_000)
    expect(page.locator("#results .tile").nth(100)).to_be_attached()
    box.press_sequentially("green")
    expect(top(page)).to_have_attribute("alt", re.compile("green"))
    box.press("Enter")
    box.fill("zeppelin")
    expect(page.get_by_text("These are the nearest results")).to_be_visible()
    expect(top(page)).to_be_visible()
    page.go_back()
    expect(box).to_have_value("green")

    page.get_by_label("Add a filter").fill("label=warm")
    page.get_by_label("Add a filter").press("Enter")
    box.fill("red yellow")
    page.get_by_label("Words to exclude").fill("red")
    page.wait_for_url("**not=red**")
    page.reload()
    expect(top(page)).to_have_attribute("alt", re.compile("yellow"))
    page.get_by_text("Captions", exact=True).click()
    expect(page.locator("#results .tile").first).to_contain_text("yellow")

    page.get_by_role("link", name="Photos").click()
    page.locator("#image-file").set_input_files(paint(tmp_path / "example.png", "red", "blue", seed=7))
    expect(top(page)).to_have_attribute("alt", MARKUP)
    box.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#detail").get_by_text(MARKUP)).to_be_visible()
    expect(page.get_by_text("Pixels 100%")).to_be_visible()
    page.get_by_role("button", name="More like this").click()
    page.wait_for_url("**like=markup.png**")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Skipped").click()
    expect(page.get_by_text("not an image")).to_be_visible()
    page.get_by_role("link", name="Duplicates").click()
    expect(page.get_by_text("copy.png")).to_be_visible()


def test_labelling_clicking_training_and_rolling_back(page, collection):
    page.get_by_role("searchbox").fill("blue")
    expect(top(page)).to_have_attribute("alt", re.compile("blue"))
    page.wait_for_url("**q=blue")
    page.locator("#results .pick").nth(0).click()
    page.locator("#results .pick").nth(2).click(modifiers=["Shift"])
    page.get_by_label("Label", exact=True).fill("sea")
    page.get_by_role("button", name="Add label").click()
    expect(page.get_by_text("to 3 photos")).to_be_visible()
    with page.expect_response("**/api/events"):
        page.locator("#results .open").nth(1).click()
    page.keyboard.press("Escape")
    assert (collection.status().labels["sea"], collection.status().clicks) == (3, 1)

    page.get_by_role("link", name="Learn").click()
    page.get_by_role("button", name="Train").click()
    expect(page.locator("#outcome")).to_contain_text("is now active", timeout=180_000)
    expect(page.locator("#outcome")).to_contain_text("95% interval")
    expect(page.locator("#models li")).to_have_count(2)
    page.get_by_label("A query to compare on").fill("red")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#sides .tile")).to_have_count(36)
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#models li").first).to_contain_text("Active")
    assert collection.models.active == "zero-shot"
