"""One Chromium for a module's tests, and the offline page of the card that `review_support` serves."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from review_support import NAMES, score_pair
from support import require

from wildnb.catalogue.catalogue import Catalogue
from wildnb.catalogue.decision_sheets import assign_query_ids, build_query_record, save_query_record
from wildnb.catalogue.predictions import CORRESPONDENCE_COUNT, REVIEW_CANDIDATE_COUNT, read_queries
from wildnb.data.dataset import ReidDataset, build_dataset
from wildnb.data.directories import REVIEW_IMAGE_DIRECTORY
from wildnb.data.registry import find_source
from wildnb.reporting.review_page import write_review_page
from wildnb.utils.settings import load_workspace

LAPTOP_SIZE, TABLET_SIZE = {"width": 1366, "height": 768}, {"width": 820, "height": 1180}
# The first photo of each encounter of `review_files`.
BURST, PAIR, FIRST, SECOND, OTHER, KNOWN = "0-10.jpg", "1-22.jpg", "20-26.jpg", "20-27.jpg", "21-28.jpg", "3-29.jpg"
TIMEOUT_MS = 60_000
LOCAL_PREFIXES = ("file:", "data:", "blob:", "http://127.0.0.1:")


def launch_chromium(playwright):
    "Launch Chromium's headless shell, whose tabs cost a fifth as much, or else the whole browser."
    executable = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    require(executable, "chromium is not installed")
    arguments = ["--disable-gpu", "--disable-software-rasterizer"]
    return playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def create_context(browser, share_caches, home, tmp_path):
    "A function that creates a browser profile. A script error, a CSP violation or a network request fails the test."
    contexts, errors = [], []
    share_caches(home, ["review-images"])
    share_caches(tmp_path / "results", [REVIEW_IMAGE_DIRECTORY])

    def create_context(**options):
        contexts.append(context := browser.new_context(**{"viewport": LAPTOP_SIZE} | options))
        context.set_default_timeout(TIMEOUT_MS)
        context.on("request", lambda request: request.url.startswith(LOCAL_PREFIXES) or errors.append(request.url))
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        return context

    yield create_context
    for context in contexts:
        context.close()
    assert not errors


def write_offline_page(directory):
    "Write the page of `directory`/card against `directory`/catalogue, ranked as by `PreparedMatcher`. Return its URL."
    workspace, source = load_workspace(), find_source(directory / "card")
    gallery = ReidDataset.from_path(directory / "catalogue")
    photos, paths = read_queries(source, workspace), gallery.get_column("path")
    queries, first_indices = build_dataset(source, photos), np.unique(gallery.labels, return_index=True)[1]
    scores = np.array([[score_pair(path, paths[index]) for index in first_indices] for path in photos["path"]])
    order = np.argsort(-scores, axis=1)[:, :REVIEW_CANDIDATE_COUNT]
    arrays = {"query_index": np.arange(len(photos)), "review_candidates": first_indices[order]}
    arrays["review_probabilities"] = np.take_along_axis(scores, order, 1) ** 4
    arrays["correspondences"] = np.full((*order.shape, CORRESPONDENCE_COUNT, 2, 2), 120, np.uint8)
    is_known = (scores.max(1) > 0.5) & (photos["encounter"] != "pair")
    photos = assign_query_ids(photos).assign(
        query_index=arrays["query_index"],
        decision=np.where(is_known, "known", "unsure"),
        identity=gallery.get_column("identity")[arrays["review_candidates"][:, 0]],
        probability=arrays["review_probabilities"][:, 0],
        reason="the rankings are prepared",
    )
    summary = photos[["path", "encounter", "decision", "identity", "file", "date"]]
    save_query_record(build_query_record(summary, photos), workspace)
    path = Path(directory, "results/report.html")
    return write_review_page(path, gallery, queries, photos, arrays, summary="", description="").as_uri()


class OfflineReview:
    "A copy of the card and the catalogue of `review_files` in `directory`, reviewed at `url`."

    def __init__(self, request, directory):
        shutil.copytree(request.getfixturevalue("review_files"), directory, dirs_exist_ok=True)
        self.url, self.directory = write_offline_page(directory), directory

    def open_tab(self, context):
        wait_for_review(page := open_page(context, self.url))
        return page

    def enrol_answers(self, page):
        with page.expect_download() as download:
            press_keys(page, "s")
        download.value.save_as(path := self.directory / "reviewed.csv")
        Catalogue(self.directory / "catalogue", recipe="none").enrol(path)

    def read_identities(self):
        "Return the sorted identities of the enrolled photos."
        frame = pd.read_csv(self.directory / "catalogue/metadata.csv", dtype=str).iloc[3 * len(NAMES) :]
        return sorted(frame["identity"].dropna())


class ApplicationReview(OfflineReview):
    "The same, in the application."

    def __init__(self, request, directory):
        self.server, self.directory = request.getfixturevalue("review_server"), directory
        self.url = f"{self.server.url}#/review?card={self.server.card_id}"

    def enrol_answers(self, page):
        press_keys(page, "s")
        expect(page.locator("#enrol")).to_be_disabled()


@pytest.fixture(params=[OfflineReview, ApplicationReview], ids=["offline", "application"])
def review(request, tmp_path):
    return request.param(request, tmp_path)


def wait_for_review(page):
    "Wait until the encounter view has finished every action, or asks for input."
    page.locator(".review[aria-busy=false], dialog[open]").first.wait_for()


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        wait_for_review(page)


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def submit_name(page, name):
    "Replace the text of the open name dialog, and submit it."
    page.fill("#identity-input", name)
    page.keyboard.press("Enter")


def name_photos(page, name):
    press_keys(page, "n")
    submit_name(page, name)
    page.locator(".review[aria-busy=false]").wait_for()


def open_encounter(page, file_name):
    "Go to the encounter that has the photo `file_name`."
    position, _, count = page.text_content("#position").split()
    for key in ["ArrowLeft"] * (int(position) - 1) + ["ArrowRight"] * int(count):
        if page.locator(f"#query-images [title*='/{file_name}']").count():
            return
        press_keys(page, key)
    pytest.fail(f"no encounter has {file_name}")


def open_page(context, url):
    (page := context.new_page()).goto(url)
    return page
