import contextlib
import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from labsupport.broker.address import Address
from labsupport.broker.handshake import brief_channel
from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    expect,
    send,
    watch,
)
from labsupport.workers.in_worker import crash
from labsupport.workers.journal import record

MOST_KILLS = 20
CUSTOMERS = [f"customer-{number}" for number in range(1, 301)]
SPLITS = [[f"addresses.{letter}" for letter in "abcde"[:count]] for count in (2, 5)]


def _pick_queues(answer: Answer, customers: list[str]) -> list[dict[str, str]]:
    watch(answer)
    return [
        {customer: answer(customer, list(queues)) for customer in customers}
        for queues in SPLITS
    ]


def queue_for(lab: Lab, answer: Answer) -> str:
    # No two publishers meet the customers in the same order.
    publishers = [
        lab.worker(_pick_queues, answer, customers)
        for customers in (CUSTOMERS, CUSTOMERS[::-1])
    ]
    choices = [publisher.join() for publisher in publishers]
    for queues, first, second in zip(SPLITS, *choices, strict=True):
        count = len(queues)
        if strange := [each for each in first.values() if each not in queues]:
            raise WrongError(f"{strange[0]!r} is not one of the queues, {queues}.")
        if first != second:
            raise WrongError(
                "Two publishers, each in its own process, sent one customer's changes "
                "to different queues. Two clerks would work on them at once."
            )
        shares = Counter(first.values())
        idlest = min(queues, key=lambda queue: shares[queue])
        if shares[idlest] < len(CUSTOMERS) / count / 3:
            raise WrongError(
                f"Of {count} queues, {idlest!r} got {shares[idlest]} of the "
                f"{len(CUSTOMERS)} customers, so its clerk has too little to do."
            )
    return "Two processes chose the same queue for each customer, and used them all."


def _deliver(
    path: Path,
    answer: Answer,
    basket: str,
    version: int,
    after_commit: Callable[[], None] = lambda: None,
) -> None:
    has_committed = False

    def apply(basket: str, edit: str) -> None:
        db.execute("INSERT INTO applied VALUES (?, ?)", (basket, edit))

    def before_statement(sql: str) -> None:
        nonlocal has_committed
        if has_committed:
            after_commit()
        has_committed = sql.upper().startswith(("COMMIT", "END"))

    with contextlib.closing(sqlite3.connect(path)) as db:
        db.set_trace_callback(before_statement)
        answer(db, basket, version, f"edit {version} of {basket}", apply)
        before_statement("")
        if db.in_transaction:
            raise WrongError(
                "on_edit returned without committing. The message is acked now, so a "
                "crash would lose what you wrote."
            )


def _applied(path: Path, basket: str) -> list[object]:
    """The versions, in order. What is not an edit of this basket stays as text."""
    versions = {f"edit {version} of {basket}": version for version in range(1, 10)}
    with contextlib.closing(sqlite3.connect(path)) as db:
        rows = db.execute(
            "SELECT edit FROM applied WHERE basket = ? ORDER BY rowid", (basket,)
        )
        return [versions.get(edit, edit) for (edit,) in rows]


def _consume_and_crash(address: Address, path: Path, answer: Answer, at: int) -> None:
    watch(answer)
    steps = itertools.count(1)

    def after(step: str) -> None:
        if next(steps) == at:
            record("killed", step)
            crash()

    with brief_channel(address) as channel:
        while (message := channel.basic_get("edits"))[0]:
            method, _, body = message
            basket, version = json.loads(body)
            _deliver(path, answer, basket, version, lambda: after("a commit"))
            channel.basic_ack(method.delivery_tag)
            # The answer to this shows that the broker has the ack.
            channel.queue_declare("edits", passive=True)
            after("an ack")


def on_edit(lab: Lab, answer: Answer) -> str:
    path = lab.folder / "baskets.db"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE applied (basket TEXT, edit TEXT);
            CREATE TABLE baskets (basket TEXT PRIMARY KEY, version INTEGER);
            CREATE TABLE early (
                basket TEXT, version INTEGER, edit TEXT, PRIMARY KEY (basket, version)
            )""")
    # The basket with a gap leaves edits waiting, which later ones must not be given.
    arrivals = [[1, 2], [2, 1], [3, 2, 1], [1, 4, 3], [1, 1, 3, 3, 2, 2, 1], [2, 1, 5]]
    arrivals += [[3, 1, 2], [2, 4, 1, 3]]
    for number, versions in enumerate(arrivals, 1):
        basket = f"basket {number}"
        for version in versions:
            _deliver(path, answer, basket, version)
        expect(
            f"A basket's edits came in the order {versions}. Applied:",
            _applied(path, basket),
            list(itertools.takewhile(versions.__contains__, itertools.count(1))),
        )
    for version, basket in itertools.product((2, 1), ("Ann's basket", "Bob's basket")):
        _deliver(path, answer, basket, version)
    expect(
        "Two baskets each got edit 2, and then each got edit 1. Applied to the second:",
        _applied(path, "Bob's basket"),
        [1, 2],
    )

    declare(lab, "edits")
    for step in range(1, MOST_KILLS):
        basket = f"basket {len(arrivals) + step}"
        send(lab, "edits", [json.dumps([basket, version]) for version in (2, 1)])
        worker = lab.worker(_consume_and_crash, lab.address, path, answer, step)
        worker.join()
        if not worker.was_killed:
            break
        lab.wait_for("edits", unacked=0)
        for body in lab.drain("edits"):
            _deliver(path, answer, *json.loads(body))
        expect(
            "Edit 2 came before edit 1. Your process was killed after "
            f"{lab.events('killed')[-1].id}, and another took over. Applied:",
            _applied(path, basket),
            [1, 2],
        )
    return (
        "Each edit was applied once and in order, through gaps, duplicates and kills."
    )
