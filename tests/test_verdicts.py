"""Every answer gets a verdict, and a fault of the lab's is never one."""

import linecache
import sys
import threading
import time
from threading import Event

import pytest

import labsupport
from labsupport import LabError
from labsupport.learning import watchdog
from labsupport.waiting import poll
from support import run, succeeded

CHECKS = """
from labsupport.learning.checking import eventually, open_channel, send, watch
def in_kernel(lab, answer):
    with open_channel(lab, "q") as channel:
        send(lab, "q", ["a", "b", "c"])
        answer(channel)
        eventually(lab, "Left:", lambda: lab.counts("q").total, 0)
    return "Fine."
def in_worker(lab, answer):
    lab.worker(lambda: (watch(answer), answer(None))).join()
    return "Fine."
def with_outage(lab, answer):
    with open_channel(lab) as channel:
        lab.nodes[0].kill()
        answer(channel)
"""


@pytest.fixture
def judge(lab, tmp_path, monkeypatch):
    """Checks an answer that is defined as a cell would define it."""
    folder = tmp_path / "exercises" / lab.lesson
    folder.mkdir(parents=True)
    (folder / "checks.py").write_text(CHECKS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watchdog, "STUCK_SECONDS", 1)
    names = {"__name__": "__main__", "time": time, "threading": threading, "turns": []}

    def judge(name, body, on=lab):
        (folder / f"{name}.solution.py").touch()
        source = f"def {name}(channel):\n" + "".join(f"    {line}\n" for line in body)
        linecache.cache["cell"] = (0, None, source.splitlines(True), "cell")
        exec(compile(source, "cell", "exec"), names)
        return labsupport.check(on, names[name])

    judge.turns = names["turns"]
    return judge


LOOP = "while True: turns.append(time.sleep(0.01))"


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ([LOOP], "line 2, in in_kernel: while True"),
        (["x = 1", "threading.Event().wait()"], "line 3, in in_kernel: threading.Event().wait()"),
        (["def got(*_):", f"    {LOOP}", "channel.basic_consume('q', got)"], "line 3, in got"),
        (
            [
                "while True:",
                "    try: turns.append(time.sleep(0.01))",
                "    except Exception: pass",
            ],
            "line",
        ),
    ],
    ids=["loop", "block", "callback", "stubborn"],
)
def test_a_stuck_answer_is_named_by_its_line_and_runs_no_more(judge, body, line):
    verdict = judge("in_kernel", body)
    assert verdict.status == "wrong" and "still running" in verdict.message
    assert f"at {line}" in verdict.message
    turns = len(judge.turns)
    time.sleep(0.3)
    assert len(judge.turns) == turns
    assert judge("in_kernel", ["channel.queue_purge('q')"])


@pytest.mark.parametrize(
    ("name", "body", "told"),
    [
        ("in_kernel", ["channel.basic_consume('q', lambda *_: 1 / 0)"], "line 2, in <lambda>"),
        ("in_kernel", ["raise SystemExit"], "raised SystemExit\n  at line 2"),
        ("in_worker", ["x = {}", "x['id']"], "KeyError: 'id'\n  at line 3, in in_worker: x['id']"),
        pytest.param("in_worker", [LOOP], "stopped it.\n  at line 2", marks=pytest.mark.slow),
    ],
)
def test_a_failure_comes_with_its_line(judge, name, body, told):
    assert told in judge(name, body).message


@pytest.mark.slow
def test_a_broker_that_goes_down_is_not_the_learners_fault(judge, lab):
    private = labsupport.open_lab(lab.lesson, nodes=1)
    with pytest.raises(LabError, match="Not running"):
        judge("with_outage", ["channel.queue_declare('q', durable=True)"], private)


def test_the_three_verdicts_look_different_and_text_stays_text(judge):
    bodies = ("channel.queue_purge('q')", "raise NotImplementedError", "raise ValueError('<b>')")
    pages = [judge("in_kernel", [body])._repr_html_() for body in bodies]
    assert len({page[: page.index("</b>")] for page in pages}) == 3 and "&lt;b&gt;" in pages[2]


def test_an_endless_answer_may_go_on_but_not_a_callback_on_its_own_thread(monkeypatch):
    monkeypatch.setattr(watchdog, "STUCK_SECONDS", 0.1)
    source = """
def idle(event): event.wait()
def got(event): event.wait()
def consume(first, second):
    idle(first)
    call_back(got, second)
"""
    names = {"call_back": lambda function, event: function(event)}
    exec(source, names)
    dog, first, second = watchdog.Watchdog(names["consume"], endless=True), Event(), Event()
    threading.Thread(target=names["consume"], args=(first, second)).start()
    with pytest.raises(TimeoutError):
        poll(dog.look, 0.4, str)
    first.set()
    with pytest.raises(watchdog.StuckError) as caught:
        poll(dog.look, 10, str)
    second.set()
    assert caught.value.frames[-1].name == "got"


def test_the_watchdog_survives_the_collector():
    """Python 3.11 deadlocks if a threading.local is collected while the frames are being read."""
    script = """
import gc, threading, time
from labsupport.learning.watchdog import Watchdog
def busy():
    while True:
        (lambda: time.sleep(0.0001))()
dog = Watchdog(busy)
for _ in range(4):
    threading.Thread(target=busy, daemon=True).start()
for turn in range(3000):
    cycle = [threading.local()]
    cycle.append(cycle)
    del cycle
    gc.set_threshold(1 + turn % 20)
    assert dog.sees_any
    time.sleep(0.0002)
"""
    succeeded(run(sys.executable, "-c", script, timeout=120))
