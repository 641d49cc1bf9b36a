"""Answers survive closing Firefox, on the offline page and in the application."""

import shutil

import pytest
from browser_support import write_offline_page
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from review_support import NAMES
from support import require, slow, wait_until

PREFERENCES = {"network.dns.disabled": True, "dom.ipc.processPrelaunch.enabled": False, "fission.autostart": False}


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    "Firefox with a new profile, which it keeps from `quit` to `start_session`."
    require(executable := shutil.which("firefox") or shutil.which("firefox-esr"), "firefox is not installed")
    monkeypatch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")  # the driver can then turn off the settings server
    options = {"port": 0, "headless": True, "prefs": PREFERENCES, "workspace": str(tmp_path), "startup_timeout": 300}
    driver = Marionette(app="fxdesktop", bin=executable, **options)
    yield driver
    driver.cleanup()


def get_text(firefox, selector):
    return firefox.execute_script("return document.querySelector(arguments[0])?.textContent", [selector])


def wait_for_review(firefox):
    wait_until(lambda: get_text(firefox, ".review[aria-busy=false]"), 60)


def press_keys(firefox, *keys):
    for key in keys:
        firefox.actions.sequence("key", "keyboard").send_keys(key).perform()
        wait_for_review(firefox)


@slow
def test_answers_and_rejections_survive_closing_firefox(firefox, review_server, tmp_path):
    "One test has both pages, since each start of Firefox is slow."
    offline_url = write_offline_page(tmp_path)

    def open_each_page():
        firefox.start_session()
        for url in (offline_url, f"{review_server.url}#/review?card={review_server.card_id}"):
            firefox.navigate(url)
            wait_for_review(firefox)
            yield url

    for url in open_each_page():
        press_keys(firefox, Keys.RETURN, "r", "r")
        assert get_text(firefox, "#position") == "2 of 6", url
    firefox.quit(in_app=True)
    review_server.restart()
    for url in open_each_page():
        assert get_text(firefox, "#progress") == "1 of 6 reviewed", url
        assert get_text(firefox, "#candidate-caption strong") == NAMES[2]
        press_keys(firefox, "u")
        assert get_text(firefox, "#candidate-caption strong") == NAMES[1]
        press_keys(firefox, Keys.ARROW_LEFT)
        assert get_text(firefox, "#answer").startswith("You said: ") and not get_text(firefox, ".error:not([hidden])")
