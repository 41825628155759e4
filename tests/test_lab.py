from dataclasses import replace

import nbformat
import pika
import pytest
from nbclient import NotebookClient

import labsupport
from labsupport import ConfirmedPublisher, LabError, record
from labsupport.broker.inventory import Counts
from support import declare


def fill(lab, queue, count):
    with ConfirmedPublisher(lab.url) as publisher:
        for number in range(count):
            publisher.publish("", queue, str(number))


@pytest.mark.parametrize("kind", ["classic", "quorum"])
@pytest.mark.parametrize("name", ["orders", "订单 a/b%2F?#", "a..b"])
def test_counts_are_exact_at_once(lab, kind, name):
    declare(lab, name, queue_type=kind)
    fill(lab, name, 5)
    held = []
    channel = lab.connect().channel()
    channel.basic_qos(prefetch_count=2)
    channel.basic_consume(name, lambda *delivery: held.append(delivery))
    lab.wait_until(lambda: len(held) == 2)
    assert lab.counts(name) == Counts(ready=3, unacked=2, consumers=1)


def test_an_exclusive_queue_is_counted_too(lab):
    lab.connect()
    channel = lab.connect().channel()
    channel.queue_declare("mine", exclusive=True)
    channel.basic_consume("mine", print)
    assert lab.counts("mine") == Counts(0, 0, 1)
    lab.raise_faults()


@pytest.mark.parametrize("kind", [{}, {"auto_delete": True}, {"exclusive": True}])
def test_take_returns_a_long_queue_in_order(lab, kind):
    lab.connect().channel().queue_declare("q", durable=True, **kind)
    fill(lab, "q", 1000)
    assert lab.drain("q") == [str(number) for number in range(1000)]
    assert lab.counts("q").total == 0


def test_a_wait_that_fails_says_what_it_saw(lab):
    declare(lab, "orders")
    with pytest.raises(TimeoutError, match=r"should have \{'ready': 3\}, but has Counts\(ready=0"):
        lab.wait_for("orders", ready=3, timeout=0.1)
    with pytest.raises(LabError, match="dots alone"):
        lab.counts("..")
    with pytest.raises(LabError, match=r"no queue named 'odrers'.*\['orders'\]"):
        lab.counts("odrers")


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


def test_expect_close_fails_on_another_code_and_on_none(lab):
    with pytest.raises(LabError, match="404"), lab.expect_close(406):
        lab.connect().channel().basic_publish("missing", "", "x")
    with pytest.raises(LabError, match="did not happen"), lab.expect_close(404):
        pass


def test_a_failure_that_no_wait_saw_still_fails_its_cell(broker, tmp_path):
    sources = [
        "import labsupport; lab = labsupport.open_lab('silent')",
        "with lab.connect() as c: c.channel().basic_publish('missing', '', 'x')",
        "lab.close()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    statuses = []
    client = NotebookClient(notebook, allow_errors=True)
    client.on_cell_executed = lambda execute_reply, **_: statuses.append(execute_reply["content"])
    client.execute(cwd=tmp_path)
    assert [reply["status"] for reply in statuses] == ["ok", "error", "ok"]
    assert "no exchange 'missing'" in notebook.cells[1].outputs[0].evalue


def test_a_named_connection_replaces_the_last(lab):
    declare(lab, "q")
    for _ in range(3):
        connection = lab.connect("packer")
        connection.channel().basic_consume("q", print)
    assert type(connection) is pika.Connection
    assert lab.counts("q").consumers == 1


def test_opening_again_resets_and_closing_leaves_nothing(lab):
    declare(lab, "q")
    vhost, api = lab.address.vhost, lab.broker.api
    worker = lab.worker(labsupport.run_until_stopped)
    with labsupport.open_lab(lab.lesson) as again:
        assert again.address.vhost == vhost and api.get("queues", vhost) == []
        assert not worker.is_alive
    assert api.get("vhosts", vhost) is None
    declare(again, "usable after close")
    again.close()


@pytest.mark.parametrize("other", ["folder", "notebook"])
def test_another_copy_of_a_lesson_gets_another_vhost(lab, tmp_path, monkeypatch, other):
    declare(lab, "mine")
    if other == "folder":
        monkeypatch.chdir(tmp_path)
    else:
        monkeypatch.setenv("JPY_SESSION_NAME", "04-routing-fresh-1.ipynb")
    with labsupport.Lab(lab.lesson) as other:
        other.reset()
        assert other.address.vhost != lab.address.vhost
    assert lab.counts("mine").total == 0


def test_a_vhost_without_the_labs_tag_is_never_deleted(lab):
    vhost, api = lab.address.vhost, lab.broker.api
    lab.close()
    api.put("vhosts", vhost, body={})
    try:
        with pytest.raises(LabError, match="did not create"):
            labsupport.open_lab(lab.lesson)
        assert api.get("vhosts", vhost)
    finally:
        api.delete("vhosts", vhost)


def test_what_a_worker_recorded_survives_sigkill(lab):
    def work():
        record("step", 1, note=b"bytes")
        labsupport.crash()
        record("step", 2)

    worker = lab.worker(work, name="Ann")
    assert worker.join() is None and worker.was_killed
    assert [(e.id, e.who, e.details) for e in lab.events()] == [(1, "Ann", {"note": "bytes"})]


def test_a_workers_result_and_exception_reach_the_notebook(lab):
    assert lab.worker(lambda a, b: a + b, 2, 3).join() == 5
    lab.worker(lambda: {}["address"])
    with pytest.raises(LabError, match="KeyError: 'address'"):
        lab.wait_until(lambda: False)


def test_misuse_of_workers_is_explained(lab):
    with pytest.raises(LabError, match=r"lab\.url"):
        lab.worker(lambda: lab.counts("q"))
    with pytest.raises(LabError, match="cannot travel"):
        lab.worker(print, lab.connect())
    with pytest.raises(LabError, match="only in a worker"):
        labsupport.crash()


@pytest.mark.parametrize("id", [("order", 1), "a\nb", 7])
def test_an_event_keeps_its_id(lab, id):
    record("accepted", id)
    assert lab.ledger().ids("lost") == [id]


def test_draining_a_quorum_queue_acks_everything_before_it_cancels(lab):
    """A later ack can be lost, and its message would then be taken twice."""
    declare(lab, "q", queue_type="quorum")
    with ConfirmedPublisher(lab.url) as publisher:
        for number in range(1500):
            publisher.publish("", "q", str(number))
    link = lab.link(20)
    inventory = replace(lab._inventory(), address=link.address)
    assert [int(message.body) for message in inventory.take_all("q")] == list(range(1500))
    names = [frame.name for frame in link.frames("Basic.Ack", "Basic.Cancel")]
    assert names == ["Basic.Ack"] * 1500 + ["Basic.Cancel"]
