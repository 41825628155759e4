"""Failures that pika only logs reach the learner."""

import sys
import time

import nbformat
import pika
import pytest
from nbclient import NotebookClient

import labsupport
from labsupport import LabError
from labsupport.waiting import poll
from support import declare, fill, run


def run_cells(folder, *sources):
    """Each cell's status, and the notebook with its outputs."""
    cells = ["import labsupport, time; lab = labsupport.open_lab('cells')", *sources, "lab.close()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    statuses = []
    client = NotebookClient(notebook, allow_errors=True)
    client.on_cell_executed = lambda execute_reply, **_: statuses.append(execute_reply["content"])
    client.execute(cwd=folder)
    return [reply["status"] for reply in statuses[1:]], notebook.cells[1:]


def test_a_callbacks_exception_is_raised_in_the_wait(lab):
    declare(lab, "q")
    lab.connect().channel().basic_consume("q", lambda *delivery: 1 / 0)
    fill(lab, "q", 1)
    with pytest.raises(LabError, match="ZeroDivisionError") as caught:
        lab.wait_until(lambda: False)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_closed_channel_is_raised_in_the_wait_with_its_fix(lab):
    lab.connect().channel().basic_publish("missing", "", "x")
    with pytest.raises(LabError, match=r"(?s)404 NOT_FOUND.*Declare the exchange"):
        lab.wait_until(lambda: False)


def test_a_publish_on_a_channel_that_closed_earlier_is_raised_too(lab):
    channel = lab.connect().channel()
    with lab.expect_close(404):
        channel.basic_publish("missing", "", "x")
    channel.basic_publish("", "q", "x")
    with pytest.raises(LabError, match="closed channel"):
        lab.wait_until(lambda: False)


def test_what_an_expected_close_drops_is_no_failure_however_late_pika_gets_to_it(lab):
    connection = lab.connect()
    channel = connection.channel()
    with lab.expect_close(404):
        channel.basic_publish("missing", "", "x")
        lab.wait_until(lambda: not channel.is_open)
        connection.add_callback_threadsafe(lambda: time.sleep(0.3))
        channel.basic_publish("", "q", "x")
    connection.channel()  # A round trip, behind that publish.
    lab.raise_faults()


def test_expect_close_fails_on_another_code_and_on_none(lab):
    with pytest.raises(LabError, match="404"), lab.expect_close(406):
        lab.connect().channel().basic_publish("missing", "", "x")
    with pytest.raises(LabError, match="did not happen"), lab.expect_close(404):
        pass


def test_a_failure_that_no_wait_saw_still_fails_its_cell(broker, tmp_path):
    statuses, cells = run_cells(
        tmp_path,
        "with lab.connect() as c: c.channel().basic_publish('missing', '', 'x')",
        "with lab.connect() as c: c.channel().basic_get('odrers')",
    )
    assert statuses == ["error", "error", "ok"]
    assert "no exchange 'missing'" in cells[0].outputs[0].evalue
    assert "Declare the queue first" in cells[1].outputs[-1].evalue


def test_a_reset_raises_this_cells_failure_and_only_prints_an_earlier_one(broker, tmp_path):
    late = """
from labsupport.waiting import poll
channel = lab.connect().channel()
def fail_between_cells(_):
    get_ipython().events.unregister("post_run_cell", fail_between_cells)
    channel.basic_publish("missing", "", "x")
    poll(lambda: not channel.is_open, 30, str)
    time.sleep(0.5)
get_ipython().events.register("post_run_cell", fail_between_cells)
"""
    hidden = "lab.connect().channel().basic_publish('missing', '', 'x'); lab.reset()"
    statuses, cells = run_cells(tmp_path, late, "lab.reset()", hidden, late, "lab.ledger()")
    assert statuses == ["ok", "ok", "error", "ok", "error", "ok"]
    assert "after an earlier cell had ended" in cells[1].outputs[0].text


def publish_to_nowhere(lab):
    lab.connect().channel().basic_publish("missing", "", "x")


def fail_in_a_worker(lab):
    worker = lab.worker(lambda: {}["missing"])
    poll(lambda: not worker.is_alive, 30, str)


def fail_in_a_callback(lab):
    declare(lab, "q")
    fill(lab, "q", 1)
    called = []
    lab.connect().channel().basic_consume("q", lambda *_: (called.append(1), {}["missing"]))
    poll(lambda: called, 30, str)


@pytest.mark.parametrize("fail", [publish_to_nowhere, fail_in_a_worker, fail_in_a_callback])
def test_a_last_failure_is_raised_as_the_lab_resets_or_closes(broker, fail):
    with pytest.raises(LabError, match="missing"), labsupport.open_lab("last") as lab:
        vhost = lab.address.vhost
        fail(lab)
    assert broker.api.get("vhosts", vhost) is None
    with labsupport.open_lab("last") as lab:
        fail(lab)
        lab.disconnect()
        with pytest.raises(LabError, match="missing"):
            lab.reset()


def test_it_does_not_hide_the_blocks_own_exception(broker):
    with pytest.raises(KeyError) as caught, labsupport.open_lab("own") as lab:
        publish_to_nowhere(lab)
        raise KeyError("mine")
    assert "no exchange 'missing'" in caught.value.__notes__[0]


def test_a_refusal_that_the_caller_caught_is_not_raised_again(lab):
    for call in (lambda c: c.queue_declare("no", passive=True), lambda c: c.basic_get("no")):
        with pytest.raises(pika.exceptions.ChannelClosedByBroker):
            call(lab.connect().channel())
    lab.raise_faults()


QUIETENED = """
import logging, logging.config, labsupport
{before}
with labsupport.open_lab("quiet") as lab:
    {after}
    lab.connect().channel().basic_publish("missing", "", "x")
"""


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ("logging.basicConfig(level=logging.ERROR)", "no exchange 'missing'"),
        ("logging.getLogger('pika').setLevel('CRITICAL')", "no exchange 'missing'"),
        ("logging.config.dictConfig({'version': 1})", "no exchange 'missing'"),
        ("logging.disable()", "hides pika's failures"),
    ],
)
def test_quiet_logging_hides_nothing_and_stays_quiet(broker, tmp_path, when, setting, told):
    script = QUIETENED.format(**{"before": "", "after": "", when: setting})
    done = run(sys.executable, "-c", script, cwd=tmp_path)
    assert done.returncode == 1 and told in done.stderr
    assert "Received remote" not in done.stderr
