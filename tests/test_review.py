"""The encounter view in Chromium. A test that takes `review` runs on the offline page and on the application."""

import pytest
from browser_support import (
    BURST,
    FIRST,
    KNOWN,
    OTHER,
    PAIR,
    SECOND,
    TABLET_SIZE,
    click_button,
    name_photos,
    open_encounter,
    open_page,
    press_keys,
    submit_name,
    wait_for_review,
)
from playwright.sync_api import expect
from review_support import NAMES
from support import IDENTITIES, write_frame

from wildnb.catalogue.audit import MERGED_IDENTITY, Suggestion, build_audit_result
from wildnb.catalogue.edits import CatalogueEditor, resolve_catalogue
from wildnb.data.dataset import ReidDataset
from wildnb.reporting.review_page import write_review_page
from wildnb.utils.io import hash_values


@pytest.fixture
def page(create_context, review):
    return review.open_tab(create_context())


def expect_progress(page, reviewed_count):
    expect(page.locator("#progress")).to_have_text(f"{reviewed_count} of 6 reviewed")


def get_candidate_name(page):
    return page.inner_text("#candidate-caption strong")


def test_confirming_an_encounter_keeps_the_answers_for_single_photos(review, page):
    open_encounter(page, PAIR)
    press_keys(page, "p")
    name_photos(page, "Kito")
    name_photos(page, "Kito")
    press_keys(page, "p", "ArrowUp", "1")
    name = get_candidate_name(page)
    expect(page.locator("#confirm")).to_contain_text(f"Confirm {name} for 2 photos")
    press_keys(page, "Enter")
    open_encounter(page, PAIR)
    expect(page.locator("#answer")).to_have_text(f"You said: Kito (2 photos), {name} (2 photos)")
    press_keys(page, "Enter")  # on a photo of Kito, now that all four are answered
    review.enrol_answers(page)
    assert review.read_identities() == sorted(2 * ["Kito", name])


def test_a_double_click_or_a_held_key_is_one_answer(page):
    page.dblclick("#confirm", delay=100)
    wait_for_review(page)
    expect_progress(page, 1)
    for _ in range(4):
        page.keyboard.down("Enter")
        wait_for_review(page)
    page.keyboard.up("Enter")
    expect_progress(page, 2)
    page.focus("#no-animal")
    for _ in range(4):
        page.keyboard.down("Enter")
        wait_for_review(page)
    expect_progress(page, 3)


def test_rejections_survive_closing_and_are_undone_one_by_one(review, page):
    open_encounter(page, KNOWN)
    press_keys(page, "Enter")
    open_encounter(page, FIRST)
    press_keys(page, "r", "r")
    context = page.context
    page.close()
    open_encounter(page := review.open_tab(context), FIRST)
    assert get_candidate_name(page) == NAMES[2] and page.locator(".candidate.rejected").count() == 2
    press_keys(page, "u")
    assert get_candidate_name(page) == NAMES[1] and page.locator(".candidate.rejected").count() == 1
    press_keys(page, "1", "r")  # on a rejected candidate it restores
    assert not page.locator(".candidate.rejected").count()
    expect_progress(page, 1)


def test_an_answered_encounter_shows_the_animal_of_its_answer(page):
    open_encounter(page, FIRST)
    first_url = page.get_attribute("#candidate", "src")
    press_keys(page, "2")
    expected_url = page.get_attribute("#candidate", "src")
    press_keys(page, "Enter")
    open_encounter(page, FIRST)
    assert get_candidate_name(page) == NAMES[1] and page.get_attribute("#candidate", "src") == expected_url != first_url
    press_keys(page, "x")
    open_encounter(page, FIRST)
    expect(page.locator("#answer")).to_have_text("You said: unidentifiable")
    expect(page.locator("#confirm")).to_be_disabled()


def test_a_similar_name_is_questioned_and_a_new_one_is_a_candidate_at_once(review, page):
    open_encounter(page, OTHER)
    press_keys(page, "n")
    submit_name(page, "unknown")
    expect(page.locator("dialog .error")).to_contain_text("Type another name")
    submit_name(page, "imani")
    click_button(page, "Yes, it is Imani")
    expect_progress(page, 1)
    open_encounter(page, FIRST)
    press_keys(page, "n")
    submit_name(page, "lea")
    expect(page.locator("dialog h2").last).to_have_text("Is this Léa?")
    click_button(page, "No, a different animal")
    expect_progress(page, 2)
    open_encounter(page, SECOND)
    page.locator(".candidate", has_text="just named").click()
    press_keys(page, "Enter")
    open_encounter(page, OTHER)
    expect(page.locator("#answer")).to_have_text("You said: Imani")
    open_encounter(page, SECOND)
    expect(page.locator("#answer")).to_have_text("You said: lea")


def test_a_changed_answer_is_applied_after_enrolment_and_a_rename(review, page, workspace):
    for file_name in (KNOWN, FIRST):
        open_encounter(page, file_name)
        press_keys(page, "Enter")
    review.enrol_answers(page)
    assert review.read_identities() == ["007", "Imani"]
    CatalogueEditor(resolve_catalogue(review.directory / "catalogue", workspace), workspace).rename("007", "Bond")
    open_encounter(page, FIRST)
    name_photos(page, "Kito")
    review.enrol_answers(page)
    assert review.read_identities() == ["Bond", "Kito"]


def test_a_second_tab_shows_the_same_answers(review, page):
    other_page = review.open_tab(page.context)
    file_name = page.inner_text("#query-caption small").rpartition("/")[2]
    press_keys(page, "e")
    expect(other_page.locator("#answer")).to_have_text("You said: no animal")
    press_keys(other_page, "Enter", "ArrowRight", "2", "Enter")
    expect_progress(page, 2)
    expect(page.locator("#answer")).to_have_text(f"You said: {NAMES[1]}")
    open_encounter(page, file_name)
    expect(page.locator("#answer")).to_have_text("You said: no animal")


def test_a_tab_that_missed_an_answer_does_not_overwrite_it(review, create_context):
    context = create_context()
    context.add_init_script(
        """const addListener = EventTarget.prototype.addEventListener;
        EventTarget.prototype.addEventListener = function (type, listener, options) {
          if (options?.once || !["storage", "focus", "revision"].includes(type)) addListener.call(this, ...arguments);
        };"""
    )
    page, stale_page = review.open_tab(context), review.open_tab(context)
    press_keys(page, "e")
    stale_page.bring_to_front()
    press_keys(stale_page, "Enter")
    expect(stale_page.get_by_role("alert")).to_contain_text("changed in another tab")
    expect(stale_page.locator("#answer")).to_have_text("You said: no animal")


def test_a_burst_and_long_names_are_readable_by_touch_and_the_end_is_announced(review, create_context):
    page = review.open_tab(create_context(viewport=TABLET_SIZE, has_touch=True))
    open_encounter(page, BURST)
    press_keys(page, "/")
    page.get_by_label("Name", exact=True).fill("female_07")
    expect(page.locator("dialog .tile")).to_have_count(1)
    page.locator("dialog .tile").tap()
    wait_for_review(page)
    for size in (TABLET_SIZE, {"width": 1366, "height": 660}):
        page.set_viewport_size(size)
        expect(page.locator("#query-images img")).to_have_count(12)
        for element in [*page.locator("#query-images img").all(), page.locator("#confirm")]:
            expect(element).to_be_in_viewport(ratio=0.99)
        assert get_candidate_name(page) == NAMES[7]
        is_unclipped = "element => element.scrollWidth <= element.clientWidth"
        assert all(element.evaluate(is_unclipped) for element in page.locator(".candidate, #confirm, main").all())
    page.tap("#confirm")
    page.tap("#confirm")
    expect_progress(page, 1)
    press_keys(page, *"xxxx")
    expect(page.locator("#finished")).to_be_hidden()
    press_keys(page, "x")
    expect(page.locator("#finished")).to_contain_text("Finished: every encounter is reviewed")
    press_keys(page, "Enter", "e", "u")
    expect_progress(page, 5)


def test_zoom_matched_regions_filters_and_accepting_all(page):
    page.wait_for_function("() => document.querySelector('#query').naturalWidth")
    press_keys(page, "c")
    expect(page.locator(".correspondences path").first).to_be_attached()
    width = page.locator("#query").bounding_box()["width"]
    press_keys(page, "c", "z")
    assert page.locator("#query").bounding_box()["width"] > 2 * width
    expect(page.locator(".correspondences path")).to_have_count(0)
    left = page.locator("#query").bounding_box()["x"]
    page.locator(".pane").first.press("Shift+ArrowRight")
    assert page.locator("#query").bounding_box()["x"] < left and page.inner_text("#position") == "1 of 6"
    page.select_option("#filter", "known")
    expect(page.locator("#position")).to_have_text("1 of 2")
    page.click("#accept-known")
    expect(page.locator("#finished")).to_contain_text("4 other encounters still to review")
    press_keys(page, "u")
    expect_progress(page, 0)


def test_the_audit_page_marks_the_suspect_its_likely_name_and_the_strength(review_files, create_context, tmp_path):
    "`test_review_application` checks the same in the application."
    gallery = ReidDataset.from_path(review_files / "catalogue")
    result = build_audit_result(gallery, [Suggestion(MERGED_IDENTITY, 12.0, 3, 4, (4,), 0)])
    page = open_page(create_context(), result.write_page(tmp_path / "report.html").as_uri())
    expect(page.locator(".tile")).to_have_count(3)
    expect(page.locator(".suspect")).to_have_text("Suspect: likely Imani Named Bora photos/1-1.jpg")
    expect(page.locator("h2 .badge")).to_have_text(f"{result.to_frame()['strength'][0]} evidence")


@pytest.fixture
def predictions(prepared_catalogue, tmp_path):
    for name, animal, time in [("known", 3, None), ("new", 50, None), ("x", 2, "09:00:00"), ("y", 4, "09:00:01")]:
        write_frame(tmp_path / f"card/{name}.jpg", animal, time=time)
    for angle in (1, 2):
        write_frame(tmp_path / f"card/burst {angle}.jpg", 5, angle, f"11:00:0{angle}")
    (tmp_path / "card/broken.jpg").touch()
    return prepared_catalogue.identify(tmp_path / "card", tmp_path / "out #1")


def test_the_page_of_identify_keeps_released_answers_and_is_enrolled(
    predictions, prepared_catalogue, create_context, tmp_path
):
    wait_for_review(page := open_page(create_context(), (tmp_path / "out #1/report.html").as_uri()))
    assert page.inner_text("#decision") == "unsure" and page.inner_text("#progress") == "1 of 6 reviewed"
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth)")
    press_keys(page, "c")
    assert page.locator(".correspondences path").count()

    for name in (IDENTITIES[2], IDENTITIES[4]):
        press_keys(page, "1")
        if get_candidate_name(page) != name:
            press_keys(page, "r")
        press_keys(page, "Enter")
    assert page.inner_text("#decision") == "new"
    press_keys(page, "e", "u", "n")
    page.keyboard.type('=Cub, "the" rest\n')

    # Answers in users' browsers outlive a release, so their keys and values must not change.
    sample_hashes = predictions.photos.set_index("path")["sample_hash"]
    key_prefix = f"wildnb:{hash_values(tmp_path.resolve() / 'herd')}:"
    stored_answer = page.evaluate("key => JSON.parse(localStorage[key])", key_prefix + sample_hashes["new.jpg"])
    assert stored_answer == {"decision": "new", "identity": '=Cub, "the" rest'}
    script = """key => localStorage.setItem(key, '{"decision":"unsure","identity":""}')"""
    page.evaluate(script, key_prefix + sample_hashes["known.jpg"])
    page.reload()
    expect_progress(page, 5)
    page.evaluate("key => localStorage.removeItem(key)", key_prefix + sample_hashes["known.jpg"])

    page.reload()
    expect_progress(page, 4)
    if page.inner_text("#decision") != f"known {IDENTITIES[5]}":
        press_keys(page, "ArrowRight")
    press_keys(page, "p", "e", "Enter")  # the first frame of the burst only, and then the second
    assert page.inner_text("#decision") == f"known {IDENTITIES[3]}"
    page.click("#accept-known")
    with page.expect_download() as download:
        press_keys(page, "s")
    assert download.value.suggested_filename == "reviewed.csv"
    download.value.save_as(saved_path := tmp_path / "Downloads/reviewed.csv")
    assert saved_path.read_text().startswith('"path","encounter","decision","identity","query_id"\n')
    assert str(tmp_path) not in saved_path.read_text() + (tmp_path / "out #1/report.html").read_text()
    assert ',"=' not in saved_path.read_text() and prepared_catalogue.enrol(saved_path).photos == 5
    assert sorted(prepared_catalogue.to_frame()["identity"].iloc[-5:]) == sorted([*IDENTITIES[2:6], '=Cub, "the" rest'])

    metadata = predictions.photos.query("query_index >= 0").sample(5000, replace=True, random_state=0)
    metadata = metadata.reset_index(drop=True).assign(encounter=[str(index) for index in range(5000)])
    arguments = predictions.gallery, predictions.queries, metadata, predictions.arrays
    path = write_review_page(tmp_path / "many.html", *arguments, summary="", description="")
    wait_for_review(page := open_page(create_context(), path.as_uri()))
    press_keys(page, *["ArrowRight"] * 20)
    assert page.inner_text("#position") == "21 of 5000" and page.locator("*").count() < 200
