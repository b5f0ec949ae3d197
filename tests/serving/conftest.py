import os
import shutil

import pytest


@pytest.fixture(params=["chromium", "firefox"])
def phone(request):
    """A browser's tab that is as wide as a phone. No script in it may raise."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        name = request.param
        browser = playwright[name].launch(
            executable_path=os.environ.get(name.upper()) or shutil.which(name),
            # This channel drives an ordinary Firefox. Since 1.65, playwright sends it a command
            # that Firefox ESR 153 lacks.
            channel="moz-firefox" if name == "firefox" else None,
        )
        tab, errors = browser.new_page(viewport={"width": 375, "height": 740}), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors
