import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.scripted import TEXTS


@pytest.fixture
def insights(experience):
    for text in TEXTS:
        experience.insights.add(text)
    return experience.insights


@pytest.fixture(scope="module")
def chromium():
    """Playwright keeps an event loop running, which the tests of other modules must not find."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def browser(chromium):
    yield chromium
    for context in chromium.contexts:
        context.close()


@pytest.fixture
def page(browser, serve):
    """Fails the test if a page logs an error, or asks for anything that is not the server's or the file itself."""
    url, faults = serve(), []
    page = browser.new_page(base_url=url)
    page.on("pageerror", faults.append)
    page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
    page.on("request", lambda request: request.url.startswith((url, "file:")) or faults.append(request.url))
    yield page
    assert faults == []
