from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pika
import pytest

import labsupport
from labsupport import ConfirmedPublisher, LabError
from labsupport.sandbox.base import Sandbox
from labsupport.sandbox.inventory import Counts, Inventory
from labsupport.sandbox.vhost import OwnVhost
from labsupport.waiting import poll
from support import declare, fill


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


def test_a_count_does_not_overtake_what_waits_for_a_busy_queue(private_lab):
    lab = private_lab
    declare(lab, "busy")
    fill(lab, "busy", 3)
    channel = lab.connect().channel()
    tags = [channel.basic_get("busy")[0].delivery_tag for _ in range(3)]
    lab.nodes[0]._evaluate(
        f'{{ok, Q}} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"{lab.address.vhost}">>, queue, '
        '<<"busy">>)), spawn(fun() -> erlang:suspend_process(amqqueue:get_pid(Q)), '
        "timer:sleep(1000) end)"  # The queue stands still for as long as this process lives.
    )
    for tag in tags:
        channel.basic_ack(tag)
    channel.basic_publish("", "busy", "one more")
    channel.basic_qos(prefetch_count=1)  # A round trip to the channel alone.
    assert lab.counts("busy") == Counts(ready=1, unacked=0, consumers=0)


def test_a_worker_that_fails_during_a_count_is_raised_in_its_place(lab, monkeypatch):
    def slow_counts(*args):
        worker = lab.worker(int, "not a number")
        poll(lambda: not worker.is_alive, 30, str)
        return counts(*args)

    declare(lab, "q")
    counts = Inventory.counts
    monkeypatch.setattr(Inventory, "counts", slow_counts)
    with pytest.raises(LabError, match="not a number"):
        lab.counts("q")


def test_a_queue_that_goes_while_it_is_being_drawn_is_left_out(lab, monkeypatch):
    def late_counts(*args):
        channel.queue_delete("brief")
        return counts(*args)

    for queue in "brief", "lasting":
        declare(lab, queue)
    channel, counts = lab.connect().channel(), Inventory.counts
    monkeypatch.setattr(Inventory, "counts", late_counts)
    text = lab.topology().text
    assert "lasting" in text and "brief" not in text


def test_a_binding_is_drawn_only_with_its_queue(lab, monkeypatch):
    def late_listing(sandbox, kind, **options):
        if kind == "bindings":
            channel.queue_declare("brief", durable=True)
            channel.queue_bind("brief", "amq.fanout")
        return listing(sandbox, kind, **options)

    declare(lab, "lasting")
    channel, listing = lab.connect().channel(), Sandbox.listing
    monkeypatch.setattr(Sandbox, "listing", late_listing)
    text = lab.topology().text
    assert "lasting" in text and "brief" not in text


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


def test_draining_a_quorum_queue_acks_everything_before_it_cancels(lab):
    """A later ack can be lost, and its message would then be taken twice."""
    declare(lab, "q", queue_type="quorum")
    with ConfirmedPublisher(lab.url) as publisher:
        for number in range(1500):
            publisher.publish("", "q", str(number))
    link = lab.link(20)
    inventory = Inventory(
        OwnVhost(replace(lab.broker, address=link.address), lab.address.vhost), []
    )
    assert [int(message.body) for message in inventory.take_all("q")] == list(range(1500))
    names = [frame.name for frame in link.frames("Basic.Ack", "Basic.Cancel")]
    assert names == ["Basic.Ack"] * 1500 + ["Basic.Cancel"]


@pytest.mark.parametrize("count", [0, 3, 1200])
def test_a_stream_is_counted_read_and_drawn(lab, count):
    declare(lab, "log", queue_type="stream")
    fill(lab, "log", count)
    assert lab.counts("log") == Counts(count, 0, 0)
    assert lab.drain("log") == lab.drain("log") == [str(number) for number in range(count)]
    assert f"queue log: {count} ready" in lab.topology().text


def test_a_stream_is_read_to_its_end_though_segments_take_offsets_of_their_own(lab):
    declare(lab, "log", queue_type="stream", stream_max_segment_size_bytes=2000)
    bodies = [str(number).ljust(1000) for number in range(7)]
    with ConfirmedPublisher(lab.url, window=1) as publisher:
        for body in bodies:
            publisher.publish("", "log", body)
    messages = lab.take("log")
    assert [message.body.decode() for message in messages] == bodies
    assert messages[-1].properties.headers["x-stream-offset"] >= len(bodies)


def test_counting_a_queue_does_not_keep_it_from_expiring(lab):
    declare(lab, "brief", expires=500)
    with pytest.raises(LabError, match="no queue named 'brief'"):
        lab.wait_until(lambda: lab.counts("brief").total)


def test_a_quorum_queue_with_a_single_active_consumer(lab):
    declare(lab, "q", queue_type="quorum", single_active_consumer=True)
    fill(lab, "q", 3)
    assert lab.drain("q") == list("012") and lab.drain("q") == []
    for _ in range(2):
        lab.connect().channel().basic_consume("q", print)
    lab.wait_for("q", consumers=2)
    with pytest.raises(LabError, match="Only its active consumer"):
        lab.drain("q")


def test_reading_a_lab_destroys_nothing(lab):
    again = labsupport.open_lab(lab.lesson)
    declare(again, "work")
    fill(again, "work", 2)
    closed = labsupport.Lab(lab.lesson)
    for reader in (lab, closed):
        assert reader.url and reader.address and reader.broker and reader.folder.is_dir()
        assert reader.counts("work").ready == 2
    closed.close()


def test_a_long_wait_uses_one_connection(lab):
    declare(lab, "q")
    link = lab.link()
    sandbox = OwnVhost(replace(lab.broker, address=link.address), lab.address.vhost)
    own, lab._sandbox = lab._sandbox, sandbox
    with pytest.raises(TimeoutError):
        lab.wait_for("q", ready=1, timeout=1)
    assert len(link.frames("Queue.Declare")) > 5 and len(link.frames("Connection.Open")) == 1
    sandbox.hang_up()
    lab._sandbox = own


def test_callbacks_and_the_cell_may_count_at_once(lab):
    sizes = {f"q{size}": size for size in range(6)}
    for queue, size in sizes.items():
        declare(lab, queue, queue_type="quorum")
        fill(lab, queue, size)
    with ThreadPoolExecutor(6) as pool:
        counted = list(pool.map(lambda queue: lab.counts(queue).ready, list(sizes) * 3))
    assert counted == list(sizes.values()) * 3


def test_a_link_from_before_a_reset_says_so(lab):
    link = lab.link()
    lab.reset()
    for use in (lambda: lab.connect(via=link), lambda: link.url, link.frames):
        with pytest.raises(LabError, match=r"link is closed.*lab\.reset"):
            use()


@pytest.mark.slow
def test_a_cluster_is_usable_at_once_after_a_kill_and_after_a_restart(broker):
    with labsupport.open_lab("restarts", nodes=3) as lab:
        for _ in range(3):
            with lab.connect(via=lab.nodes[1]) as connection:
                channel = connection.channel()
                channel.queue_declare("orders", durable=True, arguments={"x-queue-type": "quorum"})
                channel.queue_declare("receipts", durable=True)
            fill(lab, "orders", 5)
            lab.nodes[1].kill()
            assert lab.drain("orders") == list("01234")
            lab.nodes[1].start()
            assert lab.nodes[1].api.get("health", "checks", "is-in-service") == {"status": "ok"}
            lab.reset()


@pytest.mark.parametrize("types", [("quorum", "classic"), ("classic", "quorum")], ids="-".join)
def test_a_queue_is_drained_after_it_has_come_back_as_another_type(lab, types):
    for queue_type in types:
        declare(lab, "q", queue_type=queue_type)
        fill(lab, "q", 2)
        assert lab.drain("q") == ["0", "1"]
        lab.broker.api.delete("queues", lab.address.vhost, "q")
