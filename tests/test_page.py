"""Finding and looking, end to end in headless Chromium."""

import io
import re
import zipfile

import numpy as np
import pillow_heif
import pytest
from playwright.sync_api import expect

from benchmarks.generate import write_shard
from crosslens import Collection, encoders
from tests.conftest import sql, wait_until
from tests.fakes import COLOURS, WIDTH, film, load_fake, paint, paint_raw, spotted
from tests.pages import Server, expect_on_screen, on_screen, opened, scrolled_through, search, serious_findings, tiles
from tests.test_metadata import LISBON, photo

pillow_heif.register_heif_opener()

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A server that the tests only look at, and its collection."""
    folder = tmp_path_factory.mktemp("archive")
    for number in range(300):
        year, month, colour = 2019 + number % 3, 1 + number // 3 % 2, list(COLOURS)[number // 6 % 5]
        path = folder / f"photos/{year}/{'Trip' if month == 1 else 'Home'}/{number}.jpg"
        photo(path, colour, at=LISBON if month == 1 else None, taken=f"{year}:0{month}:05 10:00:00")
    paint(folder / "photos/markup.png", "red", "blue").with_suffix(".txt").write_text(MARKUP)
    spotted(folder / "photos/spot.png", "green", "black", 3, 0)
    paint_raw(paint(folder / "photos/pair.jpg", "black", "white").with_suffix(".dng"), "black", "white")
    film(folder / "photos/film.webm", ("white", 3), ("black", 3), codec="libvpx-vp9")
    film(folder / "photos/old.wmv", ("blue", 2), codec="wmv2")
    (folder / "photos/broken.jpg").write_text("no")
    (folder / "photos/notes.pdf").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoders, "load_encoder", load_fake)
        (collection := Collection(folder / "collection")).index(folder / "photos", encoder="patches")
    with Server("-c", collection.path) as server:
        yield server, collection


@pytest.fixture
def page(browser, archive):
    with opened(browser, archive[0].url) as page:
        expect(tiles(page).first).to_be_visible()
        yield page


def total(page):
    return page.locator(".total")


def test_the_front_page_is_a_timeline_with_facets(page):
    expect(page.locator(".divider").first).to_have_text("February 2021")
    expect(total(page)).to_have_text("305 items")
    dates = page.locator("[data-facet=date]")
    dates.get_by_role("button", name="2020").click()
    dates.get_by_role("button", name="January 2020").click()
    expect(total(page)).to_have_text("50 items")
    expect(page.get_by_text("5 items that have no date")).to_be_visible()
    page.get_by_role("button", name="Remove Date: January 2020").click()
    page.get_by_role("button", name="Folders in 2019").click()
    page.get_by_role("checkbox", name="Home 50").click()
    page.wait_for_url("**where=folder%3D2019%2FHome")
    expect(total(page)).to_have_text("50 items")
    page.get_by_role("link", name="crosslens").click()
    page.get_by_label("Sort").select_option("Oldest first")
    expect(page.locator(".divider").first).to_have_text("January 2019")


def test_completions_chips_and_the_divider(page):
    box = page.get_by_role("combobox", name="Search")
    box.press_sequentially("Portu")
    expect(page.get_by_role("option", name="Portugal").first).to_be_visible()
    box.press("ArrowDown")
    box.press("Enter")
    expect(box).to_have_value(re.compile("portugal", re.IGNORECASE))
    search(page, "red in Portugal 2019")
    expect(total(page)).to_have_text("10 matches")
    expect(page.locator(".divider")).to_have_text("The nearest others")
    expect(page.locator(".tile:has(~ .divider)")).to_have_count(10)
    assert "weak" not in page.locator("main").inner_text()
    page.get_by_role("button", name="Remove Country: Portugal").click()
    expect(box).to_have_value("red 2019")
    expect(total(page)).to_have_text("20 matches")
    page.go_back()
    expect(box).to_have_value("red in Portugal 2019")
    search(page, "zeppelin")
    expect(total(page)).to_have_text("No sure match")
    expect(tiles(page).first).to_be_visible()


def test_back_reload_and_a_link_restore_the_example_the_item_and_the_place(page, browser, tmp_path):
    def give(name, *colours):
        page.locator("input[type=file]").set_input_files(paint(tmp_path / name, *colours, seed=7))

    give("first.heic", "red", "blue")
    expect(tiles(page).first).to_have_attribute("data-id", "markup.png")
    assert page.locator(".example img").evaluate("(image) => image.decode().then(() => image.naturalWidth)") == 32
    for _ in range(4):
        page.mouse.wheel(0, 2000)
        page.wait_for_timeout(300)
    page.wait_for_url("**at=**")
    page.wait_for_timeout(500)
    place = on_screen(page)
    page.locator(f'[data-id="{place[1][0]}"] .open').click()
    link, title = page.url, page.locator(".about h2").inner_text()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect_on_screen(page, place)
    give("second.png", "green")
    expect(page).not_to_have_url(re.compile("at="))
    page.go_back()
    expect_on_screen(page, place)
    page.reload()
    expect_on_screen(page, place)
    with opened(browser, link) as other:
        expect(other.locator(".about h2")).to_have_text(title)
        other.keyboard.press("Escape")
        expect_on_screen(other, place)


def test_next_goes_past_a_page_and_each_opened_hit_is_one_click(page, archive):
    def clicks():
        return sql(archive[1], "SELECT sum(clicks) FROM clicks JOIN searches ON key = search WHERE query = 'yellow'")[
            0
        ][0]

    page.goto(f"{archive[0].url}?q=yellow&at=95")
    page.locator(".open[tabindex='0']").click()
    for _ in range(12):
        before = page.url
        page.keyboard.press("ArrowRight")
        expect(page).not_to_have_url(before)
        page.wait_for_timeout(100)
    wait_until(lambda: page.wait_for_timeout(50) or clicks() == 13)
    title = page.locator(".about h2").inner_text()
    page.keyboard.press("Escape")
    expect(page.locator(".tile:focus-within")).to_have_attribute("data-id", title)
    page.reload()
    page.locator(f'[data-id="{title}"] .open').click()
    page.wait_for_timeout(500)
    assert clicks() == 13


def test_captions_are_text_and_their_clicks_count(page, archive):
    search(page, "bold")
    page.get_by_label("What to find").select_option("Captions")
    expect(tiles(page)).to_have_text([MARKUP])
    with page.expect_response("**/api/events") as event:
        page.locator(".open").click()
    assert event.value.status == 204
    expect(page.locator(".about h2")).to_have_text(MARKUP)


def test_the_matched_part_is_shown_and_any_part_can_be_searched_for(page):
    search(page, "black")
    page.locator('[data-id="spot.png"] .open').click()
    page.get_by_label("Show the part that matched").check()
    expect(page.locator(".box")).to_have_attribute("style", re.compile("left: 75%; top: 0%"))
    page.get_by_text("Why it is here").click()
    expect(page.get_by_text("The picture counted for")).to_be_visible()
    page.get_by_role("button", name="Search a part").click()
    frame = page.locator(".frame").bounding_box()
    page.mouse.move(frame["x"] + 0.77 * frame["width"], frame["y"] + 0.02 * frame["height"])
    page.mouse.down()
    page.mouse.move(frame["x"] + 0.98 * frame["width"], frame["y"] + 0.23 * frame["height"])
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"box=0\.7.*like=spot\.png"))
    expect(tiles(page).first).to_have_attribute("data-id", "film.webm")
    page.get_by_role("button", name="Choose a part of the example").click()
    for key in ("ArrowDown", "Shift+ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(r"box=0\.7\d+%2C0\.0[67]"))


def test_videos_play_from_their_moment_or_offer_a_download(page):
    search(page, "videos of black")
    tiles(page).first.locator(".open").click()
    expect(page.locator("video")).to_have_js_property("videoWidth", 96)
    assert 3 <= page.locator("video").evaluate("(video) => video.currentTime") < 6
    page.keyboard.press("ArrowRight")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert download.value.suggested_filename == "old.wmv"


def test_a_stack_opens_in_place_and_a_selection_downloads(page):
    search(page, "black white")
    page.get_by_role("button", name="2 versions").click()
    expect(page.locator(".tile.member")).to_have_count(2)
    page.locator('[data-id="pair.jpg"] .pick').click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert sorted(zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes())).namelist()) == [
        "pair.dng",
        "pair.jpg",
    ]


@pytest.mark.parametrize("options", [{}, {"color_scheme": "dark"}, PHONE], ids=["light", "dark", "phone, large text"])
def test_every_screen_passes_axe_and_fits(browser, archive, options):
    screens = {
        "": ".bar, .toolbar button",
        "?q=red+in+2019&item=1": ".about dl",
        "?view=labels": "text=Select some",
        "?view=learn": ".training",
        "?view=duplicates": "text=/cop(y|ies)\\./",
        "?view=skipped": "text=1 .pdf",
        "?q=black+white": ".marks",
    }
    with opened(browser, archive[0].url, **options) as page:
        for address, ready in screens.items():
            page.goto(archive[0].url + address)
            if options == PHONE:
                page.evaluate("document.documentElement.style.fontSize = '150%'")
            expect(page.locator(ready).first).to_be_attached()
            assert serious_findings(page) == [], address
            assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], address
        tiles(page).first.locator(".pick").click()
        assert serious_findings(page) == []
        if options == PHONE:
            page.get_by_role("button", name="Filters").click()
            page.get_by_role("dialog").get_by_role("checkbox", name="video").click()
            assert serious_findings(page) == []
            page.get_by_role("button", name="Show 1").click()
            expect(total(page)).to_have_text("1 match")


def test_products_show_their_titles_prices_and_variants(browser, collection, feed, photos):
    rows = [f"{size},r.png,Red shirt,29.5,{size},shirt,2021-03-05" for size in "SL"]
    feed("id,image,title,price,size,item_group_id,date", *rows, "cap,,Plain cap,5,M,cap,2020-01-01")
    shown = [f"--show={name}" for name in ("captions", "price", "size", "date")]
    with Server("feed.csv", "--public", *shown) as server, opened(browser, server.url) as page:
        expect(tiles(page)).to_have_text([re.compile(r"Red shirt\s*29\.50"), re.compile(r"Plain cap\s*5")])
        expect(page.get_by_role("navigation")).to_have_count(0)
        tiles(page).first.locator(".open").click()
        page.locator(".strip").get_by_role("button", name="S").click()
        expect(page.locator("dl")).to_contain_text(re.compile(r"Size\s*S.*March 5, 2021$"))
        expect(page.get_by_role("link", name="Download")).to_have_count(0)


@pytest.mark.slow
def test_ten_thousand_results_keep_the_document_small(browser, collection, tmp_path):
    vectors = np.random.default_rng(0).standard_normal((10_050, WIDTH))
    write_shard(tmp_path / "vectors", 0, [{"image_path": f"{number}.jpg"} for number in range(10_050)], vectors)
    collection.index(tmp_path / "vectors", encoder="colours")
    with Server() as server, opened(browser, server.url, viewport={"width": 1600, "height": 1600}) as page:
        expect(tiles(page).first).to_be_visible()
        seen, most = scrolled_through(page)
        expect(page.get_by_text("These are the first 10,0")).to_be_visible()
    assert len(set(seen)) >= 10_000
    assert most < 1500
