import os
import re
from pathlib import Path

import pytest

from labsupport.waiting import poll
from test_browser import jupyter, menu, page  # noqa: F401

pytestmark = pytest.mark.slow


def test_step_through_a_replay_and_again_with_no_kernel(jupyter, page, tmp_path):  # noqa: F811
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
    page.locator(".jp-DirListing-item", has_text="01-simple").dblclick()
    expect(page.get_by_role("heading", name="01 · Simple")).to_be_visible()
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    menu(page, "Run", "Run All Cells")
    last = page.locator(".jp-CodeCell:visible", has_text="lab.close()")
    expect(last.locator(".jp-InputPrompt")).to_have_text(re.compile(r"\[\d+\]"))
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
    assert [*shown(".caption")][0].endswith('goes back: "order 2".')
    assert shown(".message")["2"] == waiting["1"]  # At the head of the queue again.

    saved = tmp_path / "workspace/01-simple.ipynb"
    poll(lambda: "Not solved yet: fill in take_orders" in saved.read_text(), 15, str)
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


def test_a_slow_save_is_not_taken_for_someone_elses(jupyter, page, tmp_path):  # noqa: F811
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
