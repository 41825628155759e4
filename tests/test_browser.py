"""JupyterLab as a learner meets it. RABBITLAB_SCREENSHOTS names a folder to keep pictures in."""

import os
import re
import shutil
from pathlib import Path

import pytest

from labsupport.waiting import poll
from support import EXERCISES, jupyter_lab

pytestmark = pytest.mark.slow
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def jupyter(broker, tmp_path):
    with jupyter_lab(tmp_path) as (server, url):
        yield url
    assert server.returncode == 0


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "The browser test needs chromium on PATH."
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 1500})
        page.set_default_timeout(90_000)
        yield page
        browser.close()


def menu(page, *path):
    page.locator(".lm-MenuBar-item", has_text=path[0]).click()
    for item in path[1:]:
        page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()


def scroll_to(page, locator):
    """JupyterLab draws only the cells near the view."""
    for _ in range(60):
        if locator.count() and locator.first.is_visible():
            break
        page.locator(".jp-WindowedPanel-outer:visible").evaluate("view => view.scrollBy(0, -300)")
        page.wait_for_timeout(200)
    locator.first.scroll_into_view_if_needed()
    return locator.first


def test_run_a_lesson_move_the_widget_and_solve_an_exercise(jupyter, page, tmp_path):
    from playwright.sync_api import expect

    shots = Path(os.environ.get("RABBITLAB_SCREENSHOTS", tmp_path))
    page.goto(f"{jupyter}/?token=test")
    expect(page.get_by_role("heading", name="00 · Start here")).to_be_visible()
    page.screenshot(path=shots / "start.png")

    page.locator(".jp-DirListing-item", has_text="05-topics").dblclick()
    expect(page.get_by_role("heading", name="05 · Topics")).to_be_visible()
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    menu(page, "Run", "Run All Cells")
    last = page.locator(".jp-CodeCell:visible", has_text="lab.close()")
    expect(last.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))

    exercise = scroll_to(page, page.locator(".jp-CodeCell", has_text="def bind_pager"))
    expect(exercise).to_contain_text("Not solved yet")
    solution = (EXERCISES / "05-topics/bind_pager.solution.py").read_text(encoding="utf-8")
    exercise.locator(".cm-content").fill(f"{solution}\nlabsupport.check(lab, bind_pager)")
    page.keyboard.press("Control+Enter")
    expect(exercise).to_contain_text("Solved.")
    saved = tmp_path / "workspace/05-topics.ipynb"
    poll(lambda: "#.critical" in saved.read_text(), 15, lambda: "The answer was not saved.")

    pattern = scroll_to(page, page.locator(".widget-text input"))
    pattern.fill("#.pay.#")
    pattern.press("Enter")
    redrawn = re.compile(r"order\.error: nowhere.*order\.pay\.error: yours=1 copy", re.DOTALL)
    expect(page.locator(".widget-html img")).to_have_attribute("alt", redrawn)
    assert not page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count()

    scroll_to(page, page.locator("summary:visible", has_text="Run the cell above")).click()
    page.screenshot(path=shots / "light.png")
    menu(page, "Settings", "Theme", "JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.screenshot(path=shots / "dark.png")
