"""Private nodes can be frozen and cut off, and neither fault outlasts a reset or the kernel."""

import contextlib
import random
import signal
import subprocess
import sys

import psutil
import pytest

import labsupport
from labsupport import ConfirmedPublisher, LabError, record
from labsupport.broker import node as node_module
from labsupport.broker.install import prefix
from labsupport.waiting import poll
from support import environment

pytestmark = pytest.mark.slow
FROZEN_KERNEL = """
import labsupport, time
labsupport.open_lab("frozen", nodes=1).nodes[0].freeze()
print("frozen", flush=True)
time.sleep(600)
"""


@pytest.fixture(scope="module")
def cluster():
    """It is closed with one node frozen and another cut off."""
    before = set(psutil.Process().children(recursive=True))
    with labsupport.open_lab("nodes", nodes=3) as lab:
        yield lab
        lab.nodes[0].cut_off()
        lab.nodes[1].freeze()
        started = set(psutil.Process().children(recursive=True)) - before
    poll(lambda: not living(started), 30, lambda: f"Still there: {living(started)}")


def living(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process.status()] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def in_touch_with(node):
    return sum(each["running"] for each in node.api.get("nodes"))


def declare_through(lab, node, queue, kind):
    with lab.connect(via=node) as connection:
        connection.channel().queue_declare(queue, durable=True, arguments={"x-queue-type": kind})


def assert_whole(lab):
    for node in lab.nodes:
        assert in_touch_with(node) == 3
        for kind in ("quorum", "classic"):
            declare_through(lab, node, f"{kind} on {node.name}", kind)


def test_a_reset_undoes_faults_that_were_interrupted(cluster, monkeypatch):
    one, two, three = cluster.nodes
    cluster.reset()
    with monkeypatch.context() as patch:
        # Each call is interrupted as it begins to wait for the node.
        patch.setattr(
            node_module, "poll", lambda *_: signal.default_int_handler(signal.SIGINT, None)
        )
        for call in (one.cut_off, two.cut_off, three.freeze, cluster.reset):
            with pytest.raises(KeyboardInterrupt):
                call()
            if call == two.cut_off:
                poll(lambda: [in_touch_with(node) for node in cluster.nodes] == [1] * 3, 30, str)
    cluster.reset()
    assert_whole(cluster)


def test_a_frozen_and_cut_off_node_can_be_started_stopped_and_killed(cluster):
    _, two, three = cluster.nodes
    cluster.reset()
    for node, call in (two, two.start), (two, two.stop), (three, three.kill):
        node.cut_off()
        assert in_touch_with(node) == 1
        node.freeze()
        assert node.process.status() == psutil.STATUS_STOPPED
        with pytest.raises(LabError, match=r"is frozen.*thaw\(\)"):
            node.heal()
        call()
        if call == two.start:
            poll(lambda: in_touch_with(two) == 3, 30, str)
    assert not two.is_running and not three.is_running
    assert "SIGTERM received" in two.log.read_text(encoding="utf-8")
    for harm in (two.freeze, two.cut_off):
        with pytest.raises(LabError, match=r"not running.*start\(\)"):
            harm()
    cluster.reset()
    assert_whole(cluster)


@pytest.mark.parametrize("seed", range(10))
def test_no_confirmed_message_is_lost_on_either_side_of_a_cut(cluster, seed):
    """The seed picks the leader, where the cut falls, and whether its publisher stays."""
    lab, choose = cluster, random.Random(seed)
    lab.reset()
    leader, other = choose.sample(lab.nodes, 2)
    cut_at, stays = choose.randrange(50, 250), seed % 2
    declare_through(lab, leader, "orders", "quorum")
    minority, majority = (
        ConfirmedPublisher(lab.urls[lab.nodes.index(node)], resends=0, on_outcome=record)
        for node in (leader, other)
    )
    with minority, majority:
        for number in range(300):
            for publisher in (minority, majority):
                record("accepted", publisher.publish("", "orders", str(number)))
                if number % 10 == 0 and number < cut_at:  # So the cut meets up to ten in flight.
                    assert not publisher.flush(60).failures
            if number == cut_at:
                leader.cut_off()
        assert not majority.flush(60).failures
        assert minority.counters["pending"] >= 299 - cut_at
        if not stays:
            minority.flush(0.1)
            minority.close()
        leader.heal()
        if stays:
            assert not minority.flush(60).failures
    for message in lab.take("orders"):
        record("processed", message.properties.message_id)
    ledger = lab.ledger()
    print(f"seed {seed}, {leader.name} cut off at {cut_at}: {ledger}")
    assert ledger["lost though confirmed"] == 0
    assert ledger["confirmed"] > 300 + cut_at - 11


def test_a_new_quorum_queue_outlives_a_kill_and_a_damaged_boot_cache():
    with labsupport.open_lab("new-queue", nodes=1) as lab:
        (node,), cache = lab.nodes, prefix() / "boot-cache"
        poll(cache.exists, 60, lambda: "No boot has left a cache.")
        cache.write_bytes(b"damaged")
        declare_through(lab, node, "orders", "quorum")
        node.save_queue_names()
        with ConfirmedPublisher(lab.url) as publisher:
            publisher.publish("", "orders", "order 1")
        node.kill()
        node.start()
        assert lab.drain("orders") == ["order 1"]
        poll(lambda: cache.read_bytes() != b"damaged", 60, lambda: "The cache was not replaced.")


def test_a_frozen_node_dies_with_a_killed_kernel():
    command = [sys.executable, "-c", FROZEN_KERNEL]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as kernel:
        try:
            assert kernel.stdout.readline() == b"frozen\n"
            children = psutil.Process(kernel.pid).children(recursive=True)
            assert psutil.STATUS_STOPPED in living(children)
        finally:
            kernel.kill()
    poll(lambda: not living(children), 30, lambda: f"Still there: {living(children)}")
