"""JupyterLab as a learner meets it. RABBITLAB_SCREENSHOTS names a folder to keep pictures in."""

import contextlib
import io
import os
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest

from labsupport.learning.lessons import lessons
from labsupport.learning.predictions import questions_in
from labsupport.learning.progress import Progress
from labsupport.tools.review import review
from labsupport.views.widget import WIDGET_VIEW
from labsupport.waiting import poll
from support import EXERCISES, jupyter_lab

pytestmark = pytest.mark.slow
# After each save JupyterLab waits ten times as long as it took, which on a busy machine is long.
SAVING_SECONDS = 75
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


def open_and_run(page, lesson, heading):
    from playwright.sync_api import expect

    page.locator(".jp-DirListing-item", has_text=lesson).dblclick()
    expect(page.get_by_role("heading", name=heading)).to_be_visible()
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    menu(page, "Run", "Run All Cells")
    last = page.locator(".jp-CodeCell:visible", has_text="lab.close()")
    expect(last.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))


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

    open_and_run(page, "05-topics", "05 · Topics")

    exercise = scroll_to(page, page.locator(".jp-CodeCell", has_text="def bind_pager"))
    expect(exercise).to_contain_text("Not solved yet")
    solution = (EXERCISES / "05-topics/bind_pager.solution.py").read_text(encoding="utf-8")
    exercise.locator(".cm-content").fill(f"{solution}\nlabsupport.check(lab, bind_pager)")
    page.keyboard.press("Control+Enter")
    expect(exercise).to_contain_text("Solved.")
    saved = tmp_path / "workspace/05-topics.ipynb"
    poll(
        lambda: "#.critical" in saved.read_text(),
        SAVING_SECONDS,
        lambda: "The answer was not saved.",
    )

    pattern = scroll_to(page, page.locator(".widget-text input"))
    pattern.fill("#.pay.#")
    pattern.press("Enter")
    redrawn = re.compile(r"order\.error: nowhere.*order\.pay\.error: yours=1 copy", re.DOTALL)
    expect(page.locator(".widget-html img")).to_have_attribute("alt", redrawn)
    assert not page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count()

    page.screenshot(path=shots / "light.png")
    menu(page, "Settings", "Theme", "JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.screenshot(path=shots / "dark.png")


def test_pictures_have_alt_text_and_a_saved_playground_shows_its_own(broker, page, tmp_path):
    from playwright.sync_api import expect

    def expect_alt_texts(notebook):
        shown = [o.get("data", {}) for c in notebook.cells for o in c.get("outputs", ())]
        texts = [data["text/plain"] for data in shown if "image/png" in data]
        images = page.locator(".jp-NotebookPanel:visible .jp-OutputArea img")
        assert texts
        expect(images).to_have_count(len(texts))
        for index, text in enumerate(texts):
            expect(images.nth(index)).to_have_attribute("alt", text)

    def finished():
        with contextlib.suppress(ValueError):  # JupyterLab may be in the middle of saving it.
            notebook = nbformat.read(saved, 4)
            last = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
            return last.execution_count and notebook

    saved = tmp_path / "workspace/05-topics.ipynb"
    playground = page.locator(".jp-CodeCell", has_text="views.playground")
    page.set_viewport_size({"width": 1300, "height": 14000})  # So that every cell is drawn.
    with jupyter_lab(tmp_path) as (_, url):
        page.goto(f"{url}/lab/tree/05-topics.ipynb?token=test")
        expect(page.get_by_role("heading", name="05 · Topics")).to_be_visible()
        expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
        menu(page, "Run", "Run All Cells")
        notebook = poll(finished, 180, lambda: "The lesson did not run to its end.")
        assert WIDGET_VIEW in str(notebook)
        expect_alt_texts(notebook)
        page.goto("about:blank")

    with jupyter_lab(tmp_path) as (_, url):
        page.goto(f"{url}/lab/tree/05-topics.ipynb?token=test")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
        expect(playground.locator(".jp-RenderedImage img")).to_be_visible()
        expect_alt_texts(notebook)
        assert not page.get_by_text("Error displaying widget").count()
        menu(page, "Run", "Run All Cells")
        expect(playground.locator(".widget-text input").first).to_be_editable()


def run_cell(page, cell):
    scroll_to(page, cell).locator(".cm-content").click()
    page.keyboard.press("Control+Enter")


def test_predict_wrongly_solve_quit_come_back_and_review(
    broker, page, tmp_path, capsys, monkeypatch
):
    from playwright.sync_api import expect

    def cell(text):
        return page.locator(".jp-CodeCell", has_text=text)

    shots, folder = Path(os.environ.get("RABBITLAB_SCREENSHOTS", tmp_path)), tmp_path / "workspace"
    monkeypatch.delenv("RABBITLAB_UNRECORDED", raising=False)
    page.set_viewport_size({"width": 1300, "height": 9000})  # So that every cell is drawn.
    wrong = page.get_by_role("button", name="It waits for the next order")
    explanation = page.locator("p", has_text="It returns at once, with nothing. To notice")
    with jupyter_lab(tmp_path) as (_, url):
        page.goto(f"{url}/?token=test")
        page.locator(".jp-DirListing-item", has_text="01-simple").dblclick()
        expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
        wrong.click()
        page.get_by_label("Your prediction").click()
        page.keyboard.type("4")
        page.mouse.wheel(0, 100)
        cell("for _ in range(3)").locator(".jp-InputPrompt").click()
        for keys in ("Control+Shift+ArrowDown", "Control+Shift+ArrowUp"):
            page.keyboard.press(keys)  # JupyterLab then has a new cell in the experiment's place.
        expect(explanation).to_be_hidden()
        page.screenshot(path=shots / "before.png")
        menu(page, "Run", "Run All Cells")
        expect(cell("for _ in range(3)")).to_contain_text("✘ You said: It waits for the next order")
        expect(cell("published five")).to_contain_text("✔ You said: 4")
        expect(cell("def on_order")).to_contain_text("You made no prediction")
        expect(explanation).to_be_visible()
        expect(page.get_by_role("button", name="Only the third")).to_be_disabled()
        expect(cell("def take_orders")).to_contain_text("○ Not solved yet")
        solution = (EXERCISES / "01-simple/send_order.solution.py").read_text(encoding="utf-8")
        exercise = cell("def send_order")
        exercise.locator(".cm-content").fill(f"{solution}\nlabsupport.check(lab, send_order)")
        run_cell(page, exercise)
        expect(exercise).to_contain_text("✔ Solved.")
        poll(lambda: "Solved." in (folder / "01-simple.ipynb").read_text(), SAVING_SECONDS, str)
        page.goto("about:blank")

    shutil.rmtree(tmp_path / "JUPYTER_CONFIG_DIR")  # JupyterLab's own memory of open tabs.
    with jupyter_lab(tmp_path) as (_, url):
        page.goto(f"{url}/?token=test")
        expect(page.get_by_role("heading", name="01 · Simple")).to_be_visible()
        expect(cell("for _ in range(3)")).to_contain_text("The broker: It returns at once")
        expect(explanation).to_be_visible()
        expect(wrong).to_be_disabled()
        expect(page.locator(".rabbitlab-result")).to_have_count(5)
        assert not page.get_by_text("Error displaying widget").count()
        page.screenshot(path=shots / "prediction-light.png")
        menu(page, "Settings", "Theme", "JupyterLab Dark")
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        page.screenshot(path=shots / "prediction-dark.png")
        menu(page, "Edit", "Clear Outputs of All Cells")
        expect(page.get_by_text("Not solved yet")).to_have_count(0)
        expect(page.get_by_role("button", name="Only the third")).to_be_disabled()

    (row,) = (row for row in Progress(folder).rows() if row["solved"])
    assert (row["solved"], row["predicted"], row["predicted_right"]) == (["send_order"], 2, 1)
    monkeypatch.setattr(sys, "stdin", io.StringIO("3\n"))
    review(folder)
    assert re.search(r"(?s)1 of 1.*`basic_get` three times.*Right\.", capsys.readouterr().out)


def test_step_through_a_replay_and_again_with_no_kernel(jupyter, page, tmp_path):
    from playwright.sync_api import expect

    def shown(selector):
        """Those parts of the drawing that its animation shows just now."""
        visible = "all => all.filter(each => getComputedStyle(each).visibility == 'visible')"
        facts = ".map(each => [each.textContent.trim(), each.getBoundingClientRect().x])"
        return dict(player.locator(selector).evaluate_all(visible + facts))

    def press(button, times=1):
        for _ in range(times):
            player.get_by_role("button", name=button).click()
            expect(player.get_by_role("button", name="Play")).to_be_visible()

    shots, requests = Path(os.environ.get("RABBITLAB_SCREENSHOTS", tmp_path)), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 1000, "height": 9000})  # So that every cell is drawn.
    page.goto(f"{jupyter}/?token=test")
    open_and_run(page, "01-simple", "01 · Simple")
    player = page.locator("rabbitlab-replay")
    expect(player.get_by_text("9 of 9")).to_be_visible()

    press("Step")
    assert [*shown(".caption")] == ['The publisher publishes "order 1". It goes to orders.']
    assert [*shown(".message")] == ["1"]
    press("Step", 4)
    waiting = shown(".message")
    press("Step", 2)
    assert [*shown(".caption")] == ['The queue orders delivers "order 2" to the consumer.']
    assert shown(".message")["2"] > max(waiting.values()) >= shown(".message")["5"]
    player.screenshot(path=shots / "replay-light.png")
    press("Back", 2)
    assert shown(".message") == waiting
    player.get_by_role("button", name="Play").click()
    player.get_by_role("button", name="Pause").click()
    paused = shown(".message")
    page.wait_for_timeout(500)
    assert shown(".message") == paused
    press("Play")
    assert "".join(shown(".caption")).endswith('goes back: "order 2".')
    assert shown(".message")["2"] == waiting["1"]  # At the head of the queue again.

    saved = tmp_path / "workspace/01-simple.ipynb"
    poll(lambda: "Not solved yet: fill in take_orders" in saved.read_text(), SAVING_SECONDS, str)
    menu(page, "Kernel", "Shut Down Kernel")
    menu(page, "Settings", "Theme", "JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator(".jp-mod-dirty")).to_have_count(0)
    page.reload()
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    press("Step")
    assert [*shown(".message")] == ["1"]
    player.screenshot(path=shots / "replay-dark.png")
    assert all(url.startswith((jupyter, "data:", "blob:")) for url in requests)


def test_a_slow_save_is_not_taken_for_someone_elses(jupyter, page, tmp_path):
    from playwright.sync_api import expect

    slow_saves = """const quick = window.fetch;
    window.fetch = async (request, ...rest) => {
      const answer = await quick(request, ...rest);
      if (request.method == "PUT") await new Promise((go) => setTimeout(go, 2500));
      return answer;
    };"""
    page.add_init_script(slow_saves)
    page.goto(f"{jupyter}/?token=test")
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.type("  # typed slowly", delay=300)
    saved = tmp_path / "workspace/00-start-here.ipynb"
    poll(lambda: "typed slowly" in saved.read_text(), 90, lambda: "It was not saved.")
    expect(page.locator(".jp-Dialog")).to_have_count(0)


def test_javascript_finds_each_predictions_evidence_as_python_does(page):
    for lesson in lessons():
        cells = nbformat.read(lesson, 4).cells
        patterns = [c.metadata.prediction.evidence for c in cells if "prediction" in c.metadata]
        for pattern, question in zip(patterns, questions_in(lesson), strict=True):
            matches = "([pattern, text]) => new RegExp(pattern, 'm').test(text)"
            assert page.evaluate(matches, [pattern, question.evidence]), question.name
