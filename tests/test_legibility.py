"""Every picture reads at 600 pixels wide. RABBITLAB_SCREENSHOTS names a folder to keep them in."""

import io
import os
import sys
from itertools import combinations, cycle, product
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from pika.spec import Basic
from PIL import Image

from labsupport import views
from labsupport.crashtest import causes
from labsupport.crashtest.consumer_trial import NO_EFFECTS
from labsupport.crashtest.report import DrillResult
from labsupport.link.frames import Frame
from labsupport.sandbox.inventory import Counts
from labsupport.sandbox.wiring import Wiring
from labsupport.views import style
from labsupport.views.topology import draw as draw_topology
from labsupport.workers.journal import Event
from support import run, succeeded

NAMES = {
    "short": "q{}".format,
    "long": "orders.europe.germany.warehouse-{}.priority-customers.created.version-2".format,
    "wide": ("W" * 120 + "{}" + "W" * 120).format,
    "chinese": "订单队列华东地区上海仓库第{}号优先客户已创建".format,
}


def sequence(names, title):
    bodies = [name.encode() for name in names]
    kinds = [
        ("client", "Basic.Publish", Basic.Publish()),
        ("broker", "Basic.Deliver", Basic.Deliver(redelivered=True)),
    ]
    frames = [
        Frame(who, sender, 1, kind, method, n, n + 2.5 if n % 7 else None, body=body)
        for n, (who, body, (sender, kind, method)) in enumerate(
            zip(cycle(names[:6]), bodies * 2, cycle(kinds))
        )
    ]
    return views.sequence(frames, title)


def matrix(names, _title):
    return views.delivery_matrix(names, {name: [name] for name in names[:12]})


def counters(names, title):
    sizes = cycle([(100_000, 1), (0, 0), (1, 1), (40_000, 60_000), (3, 20_000)])
    return views.counters({name: Counts(*next(sizes), 0) for name in names}, title)


def bars(names, title):
    runs = [(group, part, 1e6 / (1 + names.index(group))) for group in names for part in names[:4]]
    results = pd.DataFrame(runs, columns=["group", "part", "rate"])
    return views.bars(results, "group", "part", title=title)


def sweep(names, title):
    windows = range(1000, 1000 * len(names) + 1, 1000)
    runs = [(window, part, 50 * window, 60 * window) for window in windows for part in names[:4]]
    results = pd.DataFrame(runs, columns=["window", "part", "rate", "bound"])
    return views.sweep(results, "window", "part", title=title, model="bound")


def timeline(names, title):
    endings = cycle(["processed", "failed", "killed", "dead-lettered"])
    events = [
        Event(kind, name, who, time, {})
        for n, (name, who, ending) in enumerate(zip(names, cycle(names[:20]), endings))
        for kind, time in (("delivered", n // 20), (ending, n // 20 + 0.9))
    ]
    return views.timeline(sorted(events, key=lambda event: event.time), title)


def progress(names, title):
    kinds = ("accepted", "confirmed", "processed")
    events = [Event(kind, n, "", n / 50, {}) for n in range(2000) for kind in kinds]
    events += [Event("fault", name, "", n, {}) for n, name in enumerate(names)]
    return views.progress(sorted(events, key=lambda event: event.time), *kinds, title=title)


def journey(names, _title):
    return views.journey(names[0], names[-1], b"teapot")


def scorecard(_names, _title):
    known = [each for each in vars(causes).values() if isinstance(each, causes.Cause)]
    fault = "Each message is sent twice, some after a restart"
    drills = [DrillResult("cut-at-confirm", fault, 10_000, 1000, 2000, cause=c) for c in known]
    drills += [DrillResult("backlog", fault, 100, 0, 0, unjudged=NO_EFFECTS)] * 2
    return views.scorecard(drills, "Crash test of a publisher: not judged")


def topology(names, _title):
    """An exchange with a queue for each name, and each queue dead-letters to the next."""
    queues = [
        {
            "name": name,
            "type": "quorum",
            "arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": following},
        }
        for name, following in zip(names, [*names[1:], "nowhere"], strict=True)
    ]
    ends = {"source": "shop", "destination_type": "queue", "arguments": {}}
    bindings = [{**ends, "destination": name, "routing_key": name} for name in names]
    wiring = Wiring.of({}, [{"name": "shop", "type": "topic", "arguments": {}}], queues, bindings)
    return draw_topology(wiring, lambda queues: dict.fromkeys(queues, Counts(100_000, 1, 2)))


VIEWS = (topology, sequence, matrix, counters, bars, sweep, timeline, progress)
EXTREMES = [
    *product(VIEWS, ["short"], [1, 40]),
    *product([*VIEWS, journey], ["long", "wide", "chinese"], [12]),
    *product([sequence], ["short", "long", "wide", "chinese"], [2, 3]),
]
CASES = [
    *product(
        [matrix, counters, bars, sweep, timeline, progress, journey, scorecard], ["long"], [2]
    ),
    (sequence, "long", 4),
    (topology, "long", 4),
    *(pytest.param(*case, marks=pytest.mark.slow) for case in EXTREMES),
]


@pytest.fixture
def drawn(monkeypatch):
    """Each text that matplotlib draws, with its size in points and its box in the PNG."""
    texts, draw = [], Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            texts.append((text.get_text(), text.get_size(), text.get_window_extent(renderer)))

    monkeypatch.setattr(Text, "draw", noting)
    return texts


def assert_legible(picture, drawn):
    page = Bbox.from_bounds(0, 0, *Image.open(io.BytesIO(picture.png)).size)
    assert picture.width <= 600
    assert min(size for _, size, _ in drawn) * 96 / 72 >= 10
    assert not [text for text, _, box in drawn if page.count_contains(box.corners()) < 4]
    cores = [(text, box.padded(-1)) for text, _, box in drawn]
    assert not [(a, b) for (a, one), (b, other) in combinations(cores, 2) if one.overlaps(other)]


@pytest.mark.filterwarnings("error:Glyph")  # Given for each character that is drawn as a box.
@pytest.mark.parametrize(("view", "kind", "count"), CASES)
def test_no_text_is_tiny_clipped_or_on_another(drawn, tmp_path, view, kind, count):
    names = [NAMES[kind](number) for number in range(count)]
    picture = view(names, f"What became of {names[0]}" * (count > 1))
    shots = Path(os.environ.get("RABBITLAB_SCREENSHOTS", tmp_path))
    picture.save(shots / f"{view.__name__}-{kind}-{count}.png")
    assert_legible(picture, drawn)


def test_a_lessons_own_chart_is_narrowed_to_fit(drawn):
    with style.canvas(9, 2) as axes:
        axes.set_yticks([0, 1], ["a rather long name for a row", "b"])
        axes.set(title="A title that goes on and on. " * 4, ylabel="orders")
        assert_legible(style.render(axes, ""), drawn)


@pytest.mark.parametrize("view", [*VIEWS, journey])
def test_long_names_keep_the_part_in_which_they_differ(drawn, view):
    view([NAMES["long"](city) for city in ("Ulm", "Hof")], "")
    shown = " ".join(text.replace("\n", "") for text, _, _ in drawn)
    assert "Ul" in shown and "Ho" in shown


def test_a_heading_keeps_all_its_own_lines(drawn):
    heading = "eager\norder.*\n*.error\n#\n#.paid"
    views.matrix({"order.error": {heading: "1 copy"}})
    assert heading in [text for text, _, _ in drawn]


def test_a_sequences_text_tells_long_bodies_apart():
    text = sequence([NAMES["long"](city) for city in ("Ulm", "Hof")], "").text
    assert all(
        f"-{city}." in line.split(": ", 1)[1]
        for city, line in zip(("Hof", "Ulm"), text.splitlines(), strict=True)
    )


@settings(deadline=None)
@given(st.sets(st.text("aW.订\n\t", max_size=60), max_size=20), st.integers(1, 3))
def test_labels_fit_and_no_two_are_the_same(names, lines):
    labels = style.fit(names, 1, lines).values()
    assert len(set(labels)) == len(names)
    assert all(style.text_width(each) <= 1 and style.lines(each) <= lines for each in labels)


@pytest.mark.parametrize("text", ["illicit", "WWW.MMM", "订单 queue", "\U000e0100\x00"])
@pytest.mark.parametrize("weight", ["normal", "bold"])
def test_text_is_as_wide_as_it_was_measured(drawn, text, weight):
    with style.canvas(3, 1, bare=True) as axes:
        style.label(axes, 1.5, 0.5, text, weight=weight)
        style.render(axes, "")
    ((_, _, box),) = drawn
    assert box.width / style.DPI == pytest.approx(style.text_width(text, weight=weight), abs=0.03)


def test_the_palette_keeps_the_lightest_grey_apart_from_white():
    image = Image.open(io.BytesIO(views.matrix({"a": {"x": "", "y": "", "z": "kept"}}).png))
    (_, background), (_, empty_cell), *_ = sorted(image.convert("L").getcolors(), reverse=True)
    assert image.mode == "P"
    assert (background, empty_cell) == pytest.approx(
        (255, 255 * style.tint(style.RULE, 0.3)[0]), abs=3
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_chinese_is_drawn_as_characters(drawn):
    views.matrix({"订单": {"发票": 1}})
    assert {"订单", "发票"} <= {text for text, _, _ in drawn}, "Install fonts-wqy-microhei."


def test_with_no_font_for_it_a_name_is_spelled_out():
    script = (
        "from labsupport.views import fonts, matrix; fonts.FALLBACKS = ()\n"
        "a, b, spelled = (matrix({n: {'q': 1}}).png for n in ('\\u8ba2', '\\u5355', r'\\u8ba2'))\n"
        "print(a == b, a == spelled)"
    )
    assert succeeded(run(sys.executable, "-W", "error", "-c", script)) == "False True\n"
