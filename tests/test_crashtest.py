"""The crash test's command, its inputs and its safety. Its verdicts have a module of their own."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pika import spec

from flaws import Case
from labsupport import LabError, crashtest
from labsupport.crashtest.inputs import Ids, read_samples
from labsupport.link import wire
from labsupport.link.frames import Frame
from labsupport.waiting import poll
from support import declare, environment, fill, rabbitlab

WORKER, CHECKOUT = Case("pika_worker.py", drill="backlog"), Case("pika_checkout.py", drill="calm")
CONNECT = """
import os, time, pika
channel = pika.Connection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
"""


def python(code):
    return [sys.executable, "-c", code]


@pytest.mark.slow
def test_the_command_reports_a_failure_as_json_and_leaves_other_brokers_alone(lab, tmp_path):
    declare(lab, "orders")
    fill(lab, "orders", 3)
    store = tmp_path / "store"
    store.write_text("123456700001\nan old row\n" * 2)
    options = ["--queue=orders", f"--effects=cat {store}", "--drill=kill-at-ack", "--json"]
    program = Case("pika_worker.py", "early-ack").command(store)
    elsewhere = {"RABBITLAB_URL": lab.url, "AMQP_URL": lab.url}
    done = rabbitlab("crashtest", "consumer", *options, "--", *program, **elsewhere)
    assert done.returncode == 1, done.stderr
    assert "side effects included" in done.stderr.splitlines()[0]
    backlog, failed = json.loads(done.stdout)["drills"]
    assert (backlog["verdict"], backlog["lost"], backlog["twice"]) == ("passed", 0, 0)
    assert (failed["verdict"], failed["lesson"]) == ("failed", "10-consumer-acks")
    done_here = len(store.read_text().splitlines()) - 4 - backlog["messages"]
    assert failed["lost"] == failed["messages"] - done_here > 0
    assert failed["example"]["frames"] == ["deliver", "ack", "[SIGKILL]"]
    assert failed["example"]["id"] not in store.read_text()
    assert lab.drain("orders") == ["0", "1", "2"]


@pytest.mark.parametrize("case", [WORKER, CHECKOUT], ids=str)
def test_without_effects_nothing_passes(node, tmp_path, case):
    report = case.run(tmp_path, node=node, effects="")
    assert (report.verdict, report.exit_status, report.drills[0].lost) == ("not judged", 2, None)
    assert "--effects" in str(report)


def test_without_effects_the_wire_still_shows_auto_ack(node, tmp_path):
    report = Case("pika_worker.py", "auto-ack", "kill, cut-at-ack").run(
        tmp_path, node=node, effects=""
    )
    assert repr(report).splitlines()[1:] == [
        "backlog: not judged",
        "kill: failed: auto-ack",
        "cut-at-ack: not judged",
    ]
    assert report.picture.width <= 600


@pytest.mark.slow
def test_a_consumer_that_polls_is_tested_too(node, tmp_path):
    assert Case("pika_worker.py", "polls", "kill cut-at-ack cancel").run(tmp_path, node=node)


def test_effects_on_one_line_are_counted_and_doubled_ones_are_refused(node, tmp_path):
    case, store = Case("pika_worker.py", "not-idempotent", "duplicate"), tmp_path / "store"
    report = case.run(tmp_path, node=node, effects=f"paste -sd, {store}")
    assert (report.failed, report["duplicate"].twice) == (["duplicate"], 5)
    with pytest.raises(LabError, match="delivered once, and the effects command shows it 2 times"):
        WORKER.run(tmp_path, node=node, effects=f"cat {store} {store}")


@pytest.mark.slow
def test_a_retry_that_ends_passes_and_so_does_a_publisher_with_transactions(node, tmp_path):
    report = Case("pika_worker.py", "retries-thrice", "poison").run(tmp_path, node=node)
    assert report, str(report)
    report = Case("pika_checkout.py", "commits", "cut-at-confirm full-queue").run(
        tmp_path, node=node
    )
    assert report, str(report)


def test_own_queues_bodies_and_table_shaped_effects(node, tmp_path):
    samples, export, store = (tmp_path / name for name in ("samples", "export", "store"))
    samples.write_text('{"order": {"ref": "A-{id}"}}\r\n{"order": {"ref": {{ID}}}}\r\n')
    binding = {"source": "shop", "destination": "billing", "destination_type": "queue"}
    topology = {
        "queues": [{"name": "billing", "durable": True}],
        "exchanges": [{"name": "shop", "type": "topic"}],
        "bindings": [{**binding, "routing_key": "order.*"}],
    }
    export.write_text(json.dumps(topology))
    worker = f"""{CONNECT}
import json
def bill(channel, method, properties, body):
    with open({str(store)!r}, "a") as file:
        print("|", json.loads(body)["order"]["ref"], "|", method.routing_key, file=file)
    channel.basic_ack(method.delivery_tag)
channel.basic_qos(prefetch_count=1)
channel.basic_consume("billing", bill)
time.sleep(600)
"""
    route = {"exchange": "shop", "routing_key": "order.placed"}
    options = {"messages": samples, "definitions": export, "drills": "backlog", "node": node}
    report = crashtest.consumer(python(worker), effects=f"cat {store}", **route, **options)
    assert (report.verdict, report.queue) == ("passed", "billing")
    assert store.read_text().count("A-") == 6
    assert store.read_text().count("order.placed") == report["backlog"].messages == 11


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (python("print('no database'); exit(3)"), "status 3, and never consumed.*no database"),
        (python(f"{CONNECT}channel.basic_consume('orders', print)"), "404.*--definitions"),
        pytest.param("sleep 600", "has not connected.*AMQP_URL", marks=pytest.mark.slow),
        pytest.param(
            python(f"{CONNECT}time.sleep(600)"), "has not consumed", marks=pytest.mark.slow
        ),
    ],
)
def test_a_program_that_never_gets_going_is_not_judged(node, command, words):
    with pytest.raises(LabError, match=f"(?s){words}"):
        crashtest.consumer(command, node=node)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "effects", "words"),
    [
        (WORKER, "echo no such table >&2; exit 1", "status 1.*no such table"),
        (WORKER, "sleep 600", "still running"),
        (WORKER, "echo 42", "does not print that ID.*42"),
        (CHECKOUT, "date +%s%N", "No message has an ID"),
    ],
)
def test_a_useless_effects_command_is_not_judged(node, tmp_path, case, effects, words):
    with pytest.raises(LabError, match=f"(?s){words}"):
        case.run(tmp_path, node=node, effects=effects, patience=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "no-such-program"], "no command 'no-such-program'"),
        ([], "Name the program"),
        (["--drill=kil", "--", "true"], "The drills are: backlog, kill,"),
        (["--messages=missing.json", "--", "true"], "cannot be read"),
        (["--definitions=missing.json", "--", "true"], "missing.json"),
    ],
)
def test_bad_input_exits_2_before_anything_starts(arguments, words, tmp_path):
    done = rabbitlab("crashtest", "consumer", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert "runs for real" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_test_however_it_ends(tmp_path, ending):
    ready = tmp_path / "ready"
    # One child leaves the group and one empties its environment. Then all are frozen.
    family = f"""
import os, pathlib, signal, subprocess
subprocess.Popen(["sleep", "600"], start_new_session=True)
subprocess.Popen(["/bin/sleep", "600"], env={{}})
pathlib.Path({str(ready)!r}).touch()
os.killpg(0, signal.SIGSTOP)
"""
    command = [sys.executable, "-m", "labsupport", "crashtest", "consumer", "--", *python(family)]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as test:
        poll(ready.exists, 120, str)
        started = psutil.Process(test.pid).children(recursive=True)
        assert [each.name() for each in started].count("sleep") == 2
        test.send_signal(ending)

    def is_left(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    poll(lambda: not any(map(is_left, started)), 20, lambda: str(list(filter(is_left, started))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ('{"é": "{id}"}\r\n\r\n<a>${ID}</a>\r\n', ['{"é": "{id}"}', "<a>{id}</a>"]),
        ('{\n "n": {id}\n}\n', ['{\n "n": {id}\n}']),
        ('[\n {"n": {id}},\n "order {{ id }}"\n]', ['{"n": {id}}', "order {id}"]),
    ],
)
def test_samples_as_people_save_them(tmp_path, text, samples, encoding):
    (tmp_path / "samples").write_bytes(text.encode(encoding))
    assert read_samples(tmp_path / "samples") == samples


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"", "no samples"), (b'{"id": 1}', "no place for the ID"), (b"{id}" * 300_000, "is over")],
    ids=["empty", "no ID", "huge"],
)
def test_useless_samples_are_refused(tmp_path, data, words):
    (tmp_path / "samples").write_bytes(data)
    with pytest.raises(LabError, match=words):
        read_samples(tmp_path / "samples")


@given(st.text(st.characters(exclude_categories=["Nd"])), st.text())
def test_an_id_is_found_in_any_line_and_in_no_other_run(before, after):
    ids = Ids()
    line = f"{before}{(id := ids.new())}{after}"
    assert ids.within(line) == ids.within(line.encode()) == [id]
    assert not Ids().within(line)


@given(st.integers(1, 8), st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=6))
def test_each_delivery_is_settled_by_the_first_ack_that_covers_it(count, acks):
    def frame(sender, method, line=1):
        return Frame("worker", sender, 1, method.NAME, method, 1.0, 1.0, line=line)

    tags = range(1, count + 1)
    frames = [frame("broker", spec.Basic.Deliver(delivery_tag=tag)) for tag in tags]
    frames.append(frame("client", spec.Basic.Ack(0, multiple=True), line=2))  # Another connection.
    frames += (frame("client", spec.Basic.Ack(*ack)) for ack in acks)
    for tag, trip in zip(tags, wire.deliveries(frames), strict=True):
        covering = [(n, many) for n, many in acks if n == tag or (many and not 0 < n < tag)]
        seen = [(each.method.delivery_tag, each.method.multiple) for each in trip.answers]
        assert seen == covering[:1]
