"""The screens of `wildnb review` in Chromium. `test_review` has what the offline page shares."""

import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from browser_support import (
    FIRST,
    KNOWN,
    click_button,
    name_photos,
    open_encounter,
    open_page,
    press_keys,
    submit_name,
    wait_for_review,
    write_offline_page,
)
from playwright.sync_api import expect
from review_support import NAMES, PreparedMatcher

from wildnb.utils.logging import create_progress_bar

UNLABELLED_SCRIPT = """() => [...document.querySelectorAll("a, button, input, select, progress, svg[role=img]")]
  .filter((element) => !(element.ariaLabel || element.labels?.length || element.matches("a, button") && element.text
    || element.matches("button") && element.textContent.trim()))
  .map((element) => element.outerHTML)"""


@pytest.fixture
def open_screen(review_server, create_context):
    "A function that shows a route of `review_server`, always in the same tab."
    page = create_context().new_page()

    def open_screen(route):
        page.goto(f"{review_server.url}#/{route}")
        page.locator("main h1").wait_for()
        return page

    return open_screen


def read_identities(directory):
    "Return the identity of each photo of the catalogue in `directory`, by file name."
    frame = pd.read_csv(Path(directory, "metadata.csv"), dtype=str).dropna(subset="identity")
    return dict(zip(frame["path"].map(lambda path: Path(path).name), frame["identity"], strict=True))


def choose_directory(page, path):
    click_button(page, "Choose a directory")
    page.get_by_label("Directory", exact=True).fill(str(path))
    click_button(page, "Use this directory")


def drop_directory(page, path):
    session, box = page.context.new_cdp_session(page), page.locator(".drop-zone").bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for name in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": name, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})


def choose_individual(page, name):
    page.locator("dialog .tile", has_text=name).click()


def test_a_first_catalogue_is_made_from_nothing(review_files, start_server, create_context, tmp_path):
    card_path = shutil.copytree(review_files / "card", tmp_path / "raw", ignore=shutil.ignore_patterns("*.csv"))
    server = start_server(tmp_path / "catalogue")
    page = open_page(create_context(), server.url)
    for link in ("Individuals", "Check names", "Survey", "Export"):
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_text("The catalogue is empty")).to_be_visible()
    page.get_by_role("link", name="Add photos").click()
    choose_directory(page, tmp_path / "missing")
    expect(page.locator("dialog .error")).to_contain_text("missing")
    page.get_by_label("Directory", exact=True).fill(str(tmp_path))
    page.keyboard.press("Enter")
    click_button(page, "raw")
    expect(page.get_by_label("Directory", exact=True)).to_have_value(str(card_path))
    click_button(page, "Use this directory")

    def find_group(file_name):
        return page.locator(".group", has=page.get_by_label(f"/{file_name}"))

    expect(page.locator(".group")).to_have_count(6)
    click_button(find_group("1-22.jpg"), "Name…")
    submit_name(page, "Bora")
    expect(find_group("1-22.jpg").locator("h2")).to_have_text("Bora")
    click_button(find_group("2-24.jpg"), "Merge into…")
    choose_individual(page, "Bora")
    expect(find_group("2-24.jpg").locator("h2")).to_have_text("Bora")
    find_group("0-10.jpg").get_by_role("checkbox", name="/0-11.jpg").check()
    click_button(find_group("0-10.jpg"), "Split off…")
    submit_name(page, "Cub")
    expect(find_group("0-10.jpg")).to_contain_text("→ Cub")
    click_button(find_group(KNOWN), "No animal")
    expect(find_group(KNOWN).locator("h2")).to_have_text("no animal")
    click_button(page, "Undo")
    click_button(find_group(KNOWN), "Accept")
    expect(find_group(KNOWN)).to_contain_text("accepted")
    click_button(page, "Accept all")
    click_button(page, "Add to catalogue (20)")
    page.get_by_role("link", name="See the individuals").click()
    expect(page.locator("a.tile")).to_have_count(6)
    assert [server.get("individual", identity=name)["photo_count"] for name in ("Bora", "Cub")] == [4, 1]


def test_dropped_photos_are_identified_with_progress(review_files, start_server, create_context, tmp_path):
    may_finish = threading.Event()

    class BlockedMatcher(PreparedMatcher):
        def identify(self, source, name):
            with create_progress_bar("Identifying", 7, "photo") as progress_bar:
                progress_bar.update(3)
                while not may_finish.wait(0.1):
                    progress_bar.update(0)
            return super().identify(source, name)

    shutil.copytree(review_files / "catalogue", tmp_path / "catalogue")
    page = open_page(create_context(), start_server(tmp_path / "catalogue", matcher_class=BlockedMatcher).url)
    paths = [next(review_files.glob(f"card/*/{name}")) for name in (FIRST, KNOWN)]
    page.get_by_label("Choose photos").set_input_files(paths)
    expect(page.locator("#jobs")).to_contain_text("Identifying · 3 of 7")
    click_button(page, "Cancel")
    expect(page.locator("#jobs")).to_be_empty()
    may_finish.set()
    (directory := tmp_path / "dropped/Station07").mkdir(parents=True)
    for name in ("notes.exe", "9-broken.jpg"):
        (directory / name).write_text("no image")
    for path in paths:
        shutil.copy(path, directory)
    drop_directory(page, directory.parent)
    expect(page.get_by_role("alert")).to_contain_text("notes.exe")
    expect(page.locator("#progress")).to_have_text("0 of 2 reviewed")
    expect(page.locator("#query-caption")).to_contain_text("dropped/Station07/")
    page.get_by_role("link", name="1 file left out").click()
    expect(page.locator("li.panel")).to_contain_text("9-broken.jpg")
    click_button(page, "Remove Dropped photos")
    click_button(page, "Remove")
    expect(page.locator("li.panel")).to_have_count(0)


def test_frames_boxes_flanks_and_further_candidates(review_server, open_screen):
    with (page := open_screen("identify")).expect_request(lambda request: "/images/queries/" in request.url):
        page.get_by_role("link", name="Review").click()
    wait_for_review(page)
    next_photo = review_server.get("encounters/1-1")["photos"][0]
    script = "url => performance.getEntriesByType('resource').some(entry => entry.name.endsWith(url))"
    page.wait_for_function(script, arg=next_photo["crop_url"])  # it is prefetched

    open_encounter(page, FIRST)
    photo = review_server.get_encounter("first")["photos"][0]
    for key, url_name in [("f", "frame_url"), ("z", "full_frame_url"), ("f", "crop_url"), ("z", "full_crop_url")]:
        press_keys(page, key)
        assert page.get_attribute("#query", "src") == photo[url_name]
    press_keys(page, "m")
    expect(page.locator("button.candidate")).to_have_count(len(NAMES))
    page.locator("button.candidate").last.click()
    expect(page.locator("#candidate-images button")).to_have_count(3)
    page.locator("#candidate-images").get_by_label("11-2.jpg").click()
    expect(page.locator("#candidate-caption")).to_contain_text("2024-03-28 06:15 · Station02 · right flank")

    press_keys(page, "b")
    page.wait_for_function("() => document.querySelector('.box-editor img').naturalWidth")
    frame = page.locator(".box-editor").bounding_box()
    for start, end in [((0.1, 0.2), (0.6, 0.7)), ((0.6, 0.7), (0.8, 0.9))]:  # a new box, and then its corner
        for (x, y), action in [(start, page.mouse.down), (end, page.mouse.up)]:
            page.mouse.move(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"])
            action()
    press_keys(page, "ArrowRight", "Enter")
    page.select_option("#flank", "right")
    expect(page.locator("#query-caption")).to_contain_text("right flank")
    photo = review_server.get_encounter("first")["photos"][0]
    assert photo["box"] == pytest.approx([0.11, 0.2, 0.7, 0.7], abs=0.005) and photo["flank"] == "right"
    expect(page.locator("button.candidate").first).to_contain_text(NAMES[-1])  # the matcher reverses its ranking


def test_a_sheet_of_the_offline_page_is_loaded(review_server, open_screen, create_context, tmp_path):
    wait_for_review(offline_page := open_page(create_context(), write_offline_page(tmp_path)))
    open_encounter(offline_page, FIRST)
    name_photos(offline_page, "=Kito")
    with offline_page.expect_download() as download:
        press_keys(offline_page, "s")
    wait_for_review(page := open_screen(f"review?card={review_server.card_id}"))
    page.get_by_label("Load reviewed.csv").set_input_files(tmp_path / "catalogue/metadata.csv")
    expect(page.get_by_role("alert")).to_contain_text("Choose the reviewed.csv")
    page.get_by_label("Load reviewed.csv").set_input_files(download.value.path())
    expect(page.locator("#progress")).to_have_text("1 of 6 reviewed")
    assert review_server.get_encounter("first")["identities"] == ["=Kito"]


def test_every_edit_is_made_and_undone_after_a_restart(review_server, open_screen, tmp_path):
    original_identities, page = read_identities(tmp_path / "catalogue"), open_screen("individuals")
    page.get_by_label("Name", exact=True).fill("<b>x")
    expect(page.locator("a.tile")).to_have_count(1)
    page.locator("a.tile").press("Enter")
    expect(page.locator("h1")).to_have_text("<b>x</b>")
    click_button(page, "Rename…")
    submit_name(page, "a/b #1")
    expect(page.locator("h1")).to_have_text("a/b #1")
    click_button(page, "Merge with…")
    choose_individual(page, "Bora")
    click_button(page, "Merge as Bora")
    expect(page.locator("h1")).to_have_text("Bora")
    for file_name, action, finish in [
        ("5-0.jpg", "Split off…", lambda: submit_name(page, "Kito")),
        ("5-1.jpg", "Move to…", lambda: choose_individual(page, "Léa")),
        ("1-0.jpg", "Set flank…", lambda: click_button(page, "Right")),
        ("5-2.jpg", "Remove…", lambda: click_button(page, "Remove")),
    ]:
        page.get_by_role("checkbox", name=file_name).check()
        click_button(page, action)
        finish()
        expect(page.get_by_text("Select photos to correct them.")).to_be_visible()
    expected = original_identities | {"5-0.jpg": "Kito", "5-1.jpg": "Léa"}
    assert read_identities(tmp_path / "catalogue") == {key: name for key, name in expected.items() if key != "5-2.jpg"}
    click_button(page, "Undo")
    expect(page.get_by_role("checkbox", name="5-2.jpg")).to_be_visible()

    review_server.stop()
    expect(page.locator("#problem")).to_contain_text("Start it again")
    review_server.start()
    open_screen("history")
    for undone_count in range(1, 6):
        expect(page.get_by_text("undone", exact=True)).to_have_count(undone_count)
        page.get_by_role("button", name="Undo:").first.click()
    expect(page.get_by_text("undone", exact=True)).to_have_count(6)
    assert read_identities(tmp_path / "catalogue") == original_identities
    page.goto(f"{review_server.url}#/individual?identity=Kito")
    expect(page.locator("main")).to_contain_text("renamed, merged or removed")


def test_audit_marks_each_suspect_and_is_accepted_changed_or_dismissed(review_server, open_screen, tmp_path):
    for identity, wrong_identity in [("Imani", "Bora"), ("Léa", "007"), ("=1+1", "<b>x</b>")]:
        photo_id = review_server.get("individual", identity=identity)["photos"][1]["id"]
        review_server.post("edits", action="move", photo_ids=[photo_id], new_identity=wrong_identity)
    click_button(page := open_screen("audit"), "Check the names")
    expect(page.locator("#suspect-count")).to_have_text("3")
    panels = [page.locator("section.panel", has_text=f"likely {name}") for name in ("Imani", "Léa", "=1+1")]
    expect(panels[0].locator(".badge")).to_have_text(
        f"{review_server.get('audit')['suspects'][0]['strength']} evidence"
    )
    expect(panels[0].locator(".suspect")).to_contain_text("Suspect, named Bora")
    click_button(panels[0].locator(".suspect"), "Enlarge photos/0-1.jpg")
    click_button(page, "Close")
    click_button(page, "Move to Imani")
    expect(page.locator("#suspect-count")).to_have_text("2")
    click_button(panels[1], "Another name…")
    submit_name(page, "Kito")
    expect(page.locator("#suspect-count")).to_have_text("1")
    click_button(panels[2], "The name is right")
    expect(page.locator("#suspect-count")).to_be_hidden()
    identities = read_identities(tmp_path / "catalogue")
    assert [identities[f"{animal}-1.jpg"] for animal in (0, 2, 4)] == ["Imani", "Kito", "<b>x</b>"]


def test_browsing_printing_and_exporting(review_server, open_screen, tmp_path):
    metadata = pd.read_csv(path := tmp_path / "catalogue/metadata.csv", dtype=str)
    metadata.assign(date=metadata["date"].mask(metadata["path"] == "photos/1-1.jpg")).to_csv(path, index=False)
    page = open_screen("individual?identity=Imani")
    expect(page.locator(".portrait:has(img) strong")).to_have_text(["Left flank", "Right flank"])
    expect(page.locator(".chart circle")).to_have_count(3)
    expect(page.locator(".panel", has_text="by station").get_by_role("row", name="Station02")).to_contain_text("03-09")
    open_screen("survey")
    expect(page.get_by_role("img", name="Discovery curve: 12 individuals")).to_be_visible()
    expect(page.get_by_role("img", name="Recaptures")).to_be_visible()
    open_screen("print")
    expect(page.locator(".entry img")).to_have_count(2 * len(NAMES))
    page.evaluate("() => { window.print = () => (window.isPrinted = true); }")
    click_button(page, "Print")
    page.wait_for_function("() => window.isPrinted && [...document.images].every(image => image.naturalWidth)")
    assert "Station0" not in page.inner_text("main")

    open_screen("export")
    expect(page.locator(".panel", has_text="1 undated photo")).to_contain_text("photos/1-1.jpg")

    def download_file(name):
        click_button(page, "Create the files")
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        return Path(download.value.path()).read_text()

    page.get_by_role("textbox", name="Occasion length").fill("fortnightly")
    click_button(page, "Create the files")
    expect(page.get_by_role("alert")).to_contain_text("fortnightly")
    page.get_by_role("textbox", name="Occasion length").fill("8 days")
    page.get_by_label("Start").first.fill("2024-03-01")
    assert "/* Imani */ 1110 1;" in download_file(".inp")
    rows = [f"Station0{number},{500_000 + 1234 * number},4000000,2024-03-01,2024-03-31\n" for number in (1, 2, 3)]
    (path := tmp_path / "deployments.csv").write_text("".join(["station,x,y,start,end\n", *rows]))
    page.get_by_label("Load a sheet").set_input_files(path)
    expect(page.get_by_text("In use: deployments.csv")).to_be_visible()
    page.get_by_label("Program").select_option("secr")
    click_button(page, "Create the files")
    expect(page.get_by_role("alert")).to_contain_text("Tick the box")
    page.get_by_label("Write the stations' coordinates").check()
    assert "501234" in download_file("detectors.txt")

    for route in ("export", "survey", "individual?identity=Imani", "individuals", "identify", "review?card=1"):
        open_screen(route)
        assert "501234" not in page.content() and not page.evaluate(UNLABELLED_SCRIPT)


def test_a_long_list_is_built_as_the_user_scrolls(review_server, open_screen):
    page, (individual, *_) = open_screen("identify"), review_server.get("individuals")["individuals"]
    photos = [individual["photo"] | {"id": str(index)} for index in range(2000)]
    page.route(
        "**/api/individual?*", lambda route: route.fulfill(json=individual | {"photos": photos, "sightings": []})
    )
    open_screen("individual?identity=Imani")
    expect(page.locator(".tile")).to_have_count(60)
    page.locator("button.more:visible").scroll_into_view_if_needed()
    expect(page.locator(".tile")).to_have_count(120)
