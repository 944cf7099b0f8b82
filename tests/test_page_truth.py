"""That the page says what is so: while the collection changes, the server fails, and the owner teaches it."""

import re
import shutil

import psutil
import pytest
from playwright.sync_api import expect

from crosslens import Collection, CrosslensError
from tests.conftest import wait_until
from tests.fakes import paint
from tests.pages import Server, expect_on_screen, on_screen, opened, scrolled_through, search, serious_findings, tiles
from tests.worlds import labelled_folder


def many(folder, colour, seeds):
    for seed in seeds:
        paint(folder / f"{colour}-{seed}.png", colour, seed=seed)
    return folder


def notices(page):
    return page.locator(".notices")


def test_paging_during_indexing_neither_moves_nor_repeats_nor_skips(browser, collection, tmp_path):
    collection.index(folder := many(tmp_path / "photos", "red", range(330)))
    with Server() as server, opened(browser, f"{server.url}?q=red") as page:
        expect(tiles(page).first).to_be_visible()
        page.mouse.wheel(0, 600)
        page.wait_for_url("**at=**")
        place = on_screen(page)
        collection.index(many(folder, "red", range(330, 400)))
        more = page.get_by_role("button", name="Show 70 more")
        expect(more).to_be_visible()
        assert on_screen(page) == place
        page.evaluate("scrollTo(0, 0)")
        assert sorted(scrolled_through(page)[0]) == sorted(f"red-{seed}.png" for seed in range(330))
        more.click()
        expect(page.locator(".total")).to_have_text("400 matches")


def test_views_fill_as_a_watched_folder_does(browser, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    with Server(folder) as server, opened(browser, server.url) as page:
        expect(notices(page)).to_contain_text("There are no images")
        many(folder, "red", range(2))
        expect(tiles(page)).to_have_count(2)
        expect(notices(page)).to_be_empty()
        page.get_by_role("link", name="Skipped").click()
        (folder / "broken.jpg").write_text("no")
        expect(page.get_by_text("not an image")).to_be_visible()
        page.get_by_role("link", name="Duplicates").click()
        for number in range(24):
            shutil.copy(folder / "red-0.png", folder / f"copy-{number}.png")
        expect(page.locator(".copies li")).to_have_count(25)
        page.get_by_role("button", name="Keep only this: red-0.png").click()
        expect(notices(page)).to_contain_text("24 copies hidden")
        assert (Collection().status().items, len(list(folder.iterdir()))) == (2, 27)
        page.get_by_role("button", name="Undo").click()
        expect(page.locator(".copies li")).to_have_count(25)


def test_a_lost_connection_shows_on_screen_and_recovers(browser, collection, tmp_path):
    collection.index(many(tmp_path / "photos", "red", range(250)))
    (other := Collection(tmp_path / "other")).index(many(tmp_path / "others", "blue", range(1)))
    with Server() as server, opened(browser, server.url) as page:
        expect(tiles(page).first).to_be_visible()
        server.stop()
        page.mouse.wheel(0, 100_000)
        expect(page.get_by_role("button", name="Try again")).to_be_in_viewport()
        expect(page.get_by_text("The server is not answering")).to_be_in_viewport()
        place = on_screen(page)
        server.start()
        expect(notices(page)).to_be_empty()
        expect_on_screen(page, place)
        assert "red-0.png" in scrolled_through(page)[0]

        server.stop()
        server.start("-c", other.path)
        expect(tiles(page)).to_have_count(1)
        colour = """async (image) => {
            await image.decode();
            const context = new OffscreenCanvas(1, 1).getContext("2d");
            context.drawImage(image, 0, 0);
            return [...context.getImageData(0, 0, 1, 1).data];
        }"""
        red, _, blue, _ = page.locator(".tile img").evaluate(colour)
        assert blue > 150 > red


def test_a_token_link_keeps_its_query_and_errors_are_pages(browser, collection, photos):
    collection.index(photos)
    with Server("--token", "secret") as server, opened(browser, server.url.partition("?")[0]) as page:
        expect(page.get_by_role("heading")).to_have_text("This server needs its token")
        page.goto(f"{server.url}&q=green")
        expect(tiles(page).first).to_have_attribute("data-id", "g.png")
        assert "token" not in page.url
        (photos / "g.png").unlink()
        page.goto(f"{server.url.partition('?')[0]}api/items/2/original")
        expect(page.get_by_role("heading")).to_have_text("That is not here")


def test_teaching_by_keyboard_alone(browser, collection, tmp_path):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    collection.index(many(many(tmp_path / "photos", "red", range(12)), "blue", range(12)))
    with Server() as server, opened(browser, f"{server.url}?q=red") as page:
        expect(tiles(page).first).to_be_visible()
        first, second, third = (name for name, _ in on_screen(page)[:3])
        press("/", "ArrowDown", "n")
        expect(tiles(page).first).not_to_have_attribute("data-id", first)
        press("Control+z")
        expect(tiles(page).first).to_have_attribute("data-id", first)
        assert collection.marks() == []
        press("ArrowRight", "ArrowRight")
        expect(page.locator(".tile:focus-within")).to_have_attribute("data-id", third)
        press("y")
        expect(tiles(page).first).to_have_attribute("data-id", third)
        expect(tiles(page).first.get_by_label("Right for")).to_have_attribute("aria-pressed", "true")

        press("x")
        search(page, "blue")
        expect(page.get_by_label("Selection")).to_be_hidden()
        collection.label([on_screen(page)[0][0]], add=["Sea"])
        press("ArrowDown", "x", "ArrowRight", "ArrowRight")
        expect(tiles(page).nth(2).locator(".open")).to_be_focused()
        press("Shift+X", "Tab", "Tab", "Tab", "Tab")
        expect(page.get_by_label("Label", exact=True)).to_be_focused()
        page.keyboard.type("Sea\n")
        expect(notices(page)).to_contain_text("Added “Sea” to 2 items. 1 item already had it.")
        press("Control+z")
        expect(notices(page)).to_contain_text("Undone for 2 items")
        assert (collection.status().labels, collection.item(second).labels) == ({"Sea": 1}, [])

        page.goto(f"{server.url}?view=labels")
        page.get_by_role("link", name="Sea 1 example").press("Enter")
        expect(page.locator(".asked")).to_have_attribute("data-id", re.compile("blue"))
        assert serious_findings(page) == []
        press("y")
        expect(page.get_by_role("heading", name="2 examples")).to_be_visible()
        refused = page.locator(".asked").get_attribute("data-id")
        press("n")
        expect(notices(page)).to_contain_text("Noted as not")
        assert [(mark.id, mark.right) for mark in collection.marks("Sea")] == [(refused, False)]
        press("Control+z")
        expect(page.locator(".asked")).to_have_attribute("data-id", refused)
        assert collection.marks("Sea") == []


@pytest.mark.slow
def test_training_survives_restarts_and_going_back_is_one_step(browser, collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "photos"))
    with Server() as server, opened(browser, f"{server.url}?view=learn") as page:
        headline, training = page.locator(".in-use h2"), page.locator(".training")
        expect(headline).to_have_text("Searches use the standard search")
        expect(page.get_by_role("button", name="Go back")).to_have_count(0)
        page.get_by_role("button", name="Train").click()
        expect(page.get_by_role("button", name="Stop")).to_be_visible()
        (trainer,) = psutil.Process(server.process.pid).children()
        server.stop()
        wait_until(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
        server.start()
        expect(training).to_contain_text("The server stopped during the training")

        page.get_by_role("button", name="Train").click()
        expect(training).to_contain_text("which is in use", timeout=240_000)
        name = collection.models.active
        server.stop()
        server.start()
        page.reload()
        expect(training).to_contain_text(f"made {name}, which is in use")
        card = page.locator(f"[data-model={name}]")
        expect(card).to_contain_text(re.compile("Trained on .* It learned from .*It helped", re.DOTALL))
        card.get_by_text("Searches that gained").click()
        expect(card.locator(".sides").first.locator("img")).to_have_count(16)
        page.get_by_role("button", name="Start comparing").click()
        expect(page.get_by_text("There is no clear winner yet")).to_be_visible()
        assert not re.search("zero-shot|--|interval", page.locator("main").inner_text())
        assert serious_findings(page) == []

        for model in ("zero-shot", name):
            collection.models.use(model)
        page.reload()
        page.get_by_role("button", name="Go back to the standard search").dblclick(delay=200)
        expect(headline).to_have_text("Searches use the standard search")
        expect(training).to_contain_text("which is not in use")
        assert (collection.models.active, collection.models.previous) == ("zero-shot", name)


def test_a_training_that_is_stopped_after_saving_reports_its_model(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "photos"))
    started = collection.job_log.start("train", "server")
    report = collection.train("cca")
    job = collection.job_log.failed(started, "It was stopped.")
    assert (job.state, job.error, job.result["name"]) == ("done", None, report.name)
    assert job.result["activated"] == (collection.models.active == report.name)


def test_there_is_no_going_back_from_the_first_model(collection, photos):
    collection.index(photos)
    with pytest.raises(CrosslensError, match="no earlier model"):
        collection.models.use("previous")


def test_a_product_is_taught_whole_and_a_wrong_mark_can_be_taken_back(browser, collection, feed):
    feed("id,image,title,group,size", "s,r.png,Cap,cap,S", "m,r.png,Cap,cap,M", "g,g.png,Cap two,,", "b,b.png,Cap 3,,")
    with Server() as server, opened(browser, f"{server.url}?q=red+cap") as page:
        tiles(page).first.locator(".open").press("x")
        page.get_by_label("Label", exact=True).fill("Promo")
        page.keyboard.press("Enter")
        expect(notices(page)).to_contain_text("Added “Promo” to 2 items")
        page.get_by_role("button", name="2 versions").click()
        expect(page.locator(".member span.fact")).to_have_text(["S", "M"])
        tiles(page).first.locator(".open").click()
        page.get_by_role("dialog").get_by_role("button", name="Wrong for this search").click()
        expect(tiles(page)).to_have_count(2)
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_role("dialog").get_by_role("heading", level=2)).not_to_have_text("Cap")
        page.goto(f"{server.url}?q=red+cap")
        page.get_by_text("Marked wrong (1)").click()
        page.get_by_role("button", name="Take back: s").click()
        expect(tiles(page)).to_have_count(3)
        page.set_viewport_size({"width": 375, "height": 700})
        page.get_by_role("button", name="Filters").click()
        page.go_back()
        expect(page.get_by_role("dialog")).to_have_count(0)
        expect(tiles(page)).to_have_count(3)
