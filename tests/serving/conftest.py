import os
import shutil

import pytest


@pytest.fixture
def phone():
    """A tab of Chromium that is as wide as a phone. No script in it may raise."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )
        tab, errors = browser.new_page(viewport={"width": 375, "height": 740}), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors
