"""The jobs of test_page_jobs.py, in the system's Firefox."""

import pytest
from playwright.sync_api import sync_playwright

import browser
import support
from test_page_jobs import *  # noqa: F403


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        firefox = playwright.firefox.launch(channel="moz-firefox", executable_path=support.need("firefox-esr"))
        yield browser.prepared(firefox.new_page())
