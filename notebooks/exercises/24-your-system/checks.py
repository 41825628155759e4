import contextlib
import functools
import itertools
import json
import os
import re
import shlex
import sqlite3
import sys
import textwrap
from pathlib import Path

import cloudpickle

from labsupport import SAMPLES, crashtest
from labsupport.crashtest.causes import CRASH_LOOP
from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    eventually,
    expect,
    open_channel,
    run_on_channel,
    send,
    watch,
)
from labsupport.waiting import WaitTimeoutError
from labsupport.workers.in_worker import crash
from labsupport.workers.worker import Worker

DRILLS = ["kill-at-ack", "duplicate", "poison"]
TO_PARKED = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked"}
QUEUES = [
    {"name": "packing", "durable": True, "arguments": TO_PARKED},
    {"name": "parked", "durable": True, "arguments": {}},
]
RUN_PICKLE = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))()"


def _reject_next(lab: Lab, queue: str, body: str) -> None:
    with open_channel(lab) as channel:
        method, _, found = channel.basic_get(queue)
        if found != body.encode():
            raise WrongError(f"The {body} should be in {queue!r}, and is not.")
        channel.basic_reject(method.delivery_tag, requeue=False)
    what = f"The {body} was rejected from {queue!r}. Orders in 'parked':"
    eventually(lab, what, lambda: lab.counts("parked").ready, 1)
    lab.take("parked")


def mend_shipping(lab: Lab, answer: Answer) -> str:
    lab.load(SAMPLES / "definitions.json")
    send(lab, "order.paid", "order that was already waiting", "orders")
    run_on_channel(lab, answer)
    send(lab, "order.paid", "new paid order", "orders")
    send(lab, "order.placed", "new unpaid order", "orders")
    expect("Nothing has been rejected yet, and 'parked' has:", lab.drain("parked"), [])
    _reject_next(lab, "shipping", "order that was already waiting")
    _reject_next(lab, "shipping", "new paid order")
    _reject_next(lab, "payments", "new unpaid order")
    return "Three orders were rejected, and each was parked then, and not before."


def _as_a_program(answer: Answer, path: Path) -> None:
    answer(os.environ["AMQP_URL"], sqlite3.connect(path, check_same_thread=False))


def _as_a_worker(answer: Answer, url: str, path: Path, fatal_write: int = 0) -> None:
    watch(answer, endless=True)
    db, writes = sqlite3.connect(path, check_same_thread=False), itertools.count(1)

    def on_statement(sql: str) -> None:
        if sql.lstrip().upper().startswith("INSERT") and next(writes) == fatal_write:
            crash()

    db.set_trace_callback(on_statement)
    answer(url, db)


def _kill_between_writes(lab: Lab, answer: Answer, path: Path) -> None:
    """The crash test cannot see inside a program, so it would seldom hit this gap."""
    send(lab, "packing", json.dumps({"id": "A", "cents": 2400}), message_id="A")
    first = lab.worker(_as_a_worker, answer, lab.url, path, 2)
    with contextlib.closing(sqlite3.connect(path)) as db:

        def parcels() -> int:
            return len(db.execute("SELECT * FROM parcels").fetchall())

        def is_settled() -> bool:
            return not lab.counts("packing").total

        def await_work(worker: Worker) -> None:
            lab.wait_until(lambda: is_settled() or not worker.is_alive, timeout=15)
            # It may have acked before its work.
            with contextlib.suppress(WaitTimeoutError):
                lab.wait_until(lambda: not worker.is_alive or parcels(), PATIENCE)

        await_work(first)
        story = "It was sent one order."
        if first.was_killed:
            story = "It was killed at one order's second INSERT, and started again."
            await_work(lab.worker(_as_a_worker, answer, lab.url, path))
        elif not (first.is_alive or first.was_killed):
            first.join()  # Raises what it died of, if anything.
            raise WrongError("pack_orders returned. It must go on consuming.")
        expect(f"{story} Parcels:", parcels(), 1)
    lab.disconnect()


def _complaint(drill: crashtest.DrillResult) -> str:
    """Without the counts and the IDs, which differ from run to run."""
    why = drill.unjudged
    if drill.cause:
        name, advice, lesson = drill.cause
        why = f"{name}. {advice} See lesson {lesson[:2]}."
    errors = re.findall(r"^[\w.]+Error: .*", drill.output, re.MULTILINE)
    if errors and drill.cause == CRASH_LOOP:
        why += f" It died of {errors[-1]}"
    return textwrap.fill(f"- {drill.drill}: {why}", 84, subsequent_indent="  ")


def pack_orders(lab: Lab, answer: Answer) -> str:
    path, queues = lab.folder / "packing.db", lab.folder / "queues.json"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE parcels (order_id TEXT);
            CREATE TABLE handled (order_id TEXT PRIMARY KEY)""")
    queues.write_text(json.dumps({"queues": QUEUES}))
    lab.load(queues)
    _kill_between_writes(lab, answer, path)

    program = lab.folder / "program.pickle"
    program.write_bytes(
        cloudpickle.dumps(functools.partial(_as_a_program, answer, path))
    )
    query = [sys.executable, SAMPLES / "query.py", path, "SELECT order_id FROM parcels"]
    report = crashtest.consumer(
        [sys.executable, "-c", RUN_PICKLE, program],
        queue="packing",
        effects=shlex.join(map(str, query)),
        definitions=queues,
        drills=DRILLS,
        patience=6,
        node=lab.nodes[0],
        say=lambda _: None,
    )
    if flawed := [each for each in report.drills if each.verdict != "passed"]:
        complaints = "\n".join(map(_complaint, flawed))
        raise WrongError(f"These drills did not pass:\n{complaints}")
    if not any("is in parked" in note for note in report["poison"].notes):
        raise WrongError(
            "The drills passed, but the bad message never reached 'parked'."
        )
    return (
        "Each order got one parcel, through kills and copies. The bad one was parked."
    )
