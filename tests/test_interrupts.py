"""A cell that was interrupted runs again."""

import signal
import sys

import psutil
import pytest

import labsupport
from labsupport.broker.node import Node
from labsupport.course import capstone
from labsupport.sandbox.vhost import OwnVhost
from labsupport.waiting import poll
from support import run, succeeded

# Sends SIGINT as the nth module of a library is being imported, and then tries again.
HALF_IMPORTED = """
import itertools, signal, sys, labsupport
from labsupport import views
imports = itertools.count(1)
def interrupt(event, arguments):
    if event == "import" and arguments[0].startswith({library!r}) and next(imports) == {nth}:
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
try:
    {call}
except KeyboardInterrupt:
    print("interrupted")
print({call})
"""


@pytest.mark.parametrize("nth", [8, 40])
@pytest.mark.parametrize(
    ("library", "call", "shown"),
    [
        ("matplotlib", "views.matrix({'a': {'b': 1}})", "a: b=1"),
        ("pandas", "labsupport.repeat(lambda x: {'rate': x}, x=7, repeats=1)", "rate"),
    ],
)
def test_a_library_is_never_left_half_imported(library, call, shown, nth):
    script = HALF_IMPORTED.format(library=library, call=call, nth=nth)
    output = succeeded(run(sys.executable, "-c", script))
    assert output.startswith("interrupted") and shown in output


def interrupt_after(monkeypatch, owner, name):
    real = getattr(owner, name)

    def once(*arguments):
        monkeypatch.setattr(owner, name, real)
        real(*arguments)
        signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(owner, name, once)


@pytest.mark.slow
@pytest.mark.parametrize("place", [(Node, "launch"), (OwnVhost, "reset")], ids=lambda p: p[1])
def test_no_node_outlives_an_interrupted_first_cell(monkeypatch, place):
    before = set(psutil.Process().children(recursive=True))
    interrupt_after(monkeypatch, *place)
    with pytest.raises(KeyboardInterrupt):
        labsupport.open_lab("interrupted", nodes=1)
    labsupport.open_lab("interrupted", nodes=1).close()
    poll(lambda: set(psutil.Process().children(recursive=True)) <= before, 30, str)


@pytest.mark.slow
def test_a_reset_after_an_interrupt_while_the_broker_boots_gives_a_clean_lab(monkeypatch):
    with labsupport.open_lab("stormy", nodes=1) as lab:
        for _ in range(3):
            capstone.QUEUES.declare_on(lab.url)
            lab.nodes[0].save_queue_names()
            lab.nodes[0].kill()
            interrupt_after(monkeypatch, Node, "launch")
            with pytest.raises(KeyboardInterrupt):
                lab.nodes[0].start()
            lab.reset()
        capstone.QUEUES.declare_on(lab.url)
        assert lab.counts("orders").total == 0
