import contextlib
import itertools
import sqlite3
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
    open_channel,
    orders,
    send,
    watch,
)
from labsupport.messaging import ConfirmedPublisher, Report
from labsupport.workers.in_worker import crash

MOST_STATEMENTS = 30
Award = tuple[str, str, int]


def _connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    """Closing it drops what was not committed, as the end of a process would."""
    return contextlib.closing(sqlite3.connect(path))


def _award(
    path: Path,
    answer: Answer,
    award: Award,
    statement: int = 0,
    interrupt: Callable[[], None] = lambda: None,
    *,
    is_duplicate: bool = False,
) -> bool:
    """Calls `interrupt` as the answer starts that statement. Says if it got so far."""
    numbers = itertools.count(1)
    with _connect(path) as db:
        db.set_trace_callback(
            lambda _sql: interrupt() if next(numbers) == statement else None
        )
        answer(db, *award)
        db.set_trace_callback(None)
        if is_duplicate and db.in_transaction:
            raise WrongError(
                "After a duplicate, add_points returned with its transaction still "
                "open. One that has tried to write locks every other worker out."
            )
    return next(numbers) > statement


def _award_and_crash(address: Address, path: Path, answer: Answer, at: int) -> None:
    watch(answer)
    with brief_channel(address) as channel:
        method, properties, body = channel.basic_get("points")
        _award(path, answer, (properties.message_id, "ann", int(body)), at, crash)
        channel.basic_ack(method.delivery_tag)


def _is_locked(path: Path) -> bool:
    with contextlib.closing(sqlite3.connect(path, timeout=0)) as db:
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def _race(
    path: Path, answer: Answer, award: Award, rivals: Award, statement: int
) -> bool:
    """A rival handles its award from start to end, just before that statement.

    If the answer has locked the database by then, a rival could only wait its turn.
    """

    def rival() -> None:
        if not _is_locked(path):
            _award(path, answer, rivals)

    try:
        return _award(
            path, answer, award, statement, rival, is_duplicate=award == rivals
        )
    except (sqlite3.IntegrityError, sqlite3.OperationalError):
        # Losing the race with an error is safe: no ack, and the message comes again.
        _award(path, answer, award)
        return True
    finally:
        if rivals != award:
            _award(path, answer, rivals)  # Its turn, or else a duplicate.


def _take_points(path: Path) -> dict[str, int]:
    """Each customer's points since the last call."""
    with _connect(path) as db, db:
        accounts = dict(db.execute("SELECT * FROM accounts"))
        db.execute("UPDATE accounts SET points = 0")
    return accounts


def add_points(lab: Lab, answer: Answer) -> str:
    path = lab.folder / "points.db"
    with _connect(path) as db:
        db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE handled (message_id TEXT PRIMARY KEY);
            CREATE TABLE accounts (customer TEXT PRIMARY KEY, points INTEGER);
            INSERT INTO accounts VALUES ('ann', 0), ('bob', 0)""")
    awards = [("a", "ann", 10), ("b", "bob", 7), ("c", "ann", 10)]
    for award in awards:
        _award(path, answer, award)
    expect(
        "Ann earned 10 points, Bob 7, and Ann another 10. What you committed:",
        _take_points(path),
        {"ann": 20, "bob": 7},
    )
    for award in awards:
        _award(path, answer, award, is_duplicate=True)
    nothing, once = {"ann": 0, "bob": 0}, {"ann": 10, "bob": 0}
    expect("The same messages came again, and added:", _take_points(path), nothing)

    declare(lab, "points")
    for statement in range(1, MOST_STATEMENTS):
        send(lab, "points", ["10", "10"], message_id=f"crash-{statement}")
        worker = lab.worker(_award_and_crash, lab.address, path, answer, statement)
        worker.join()
        lab.wait_for("points", unacked=0)
        for _, properties, body in lab.take("points"):
            _award(path, answer, (properties.message_id, "ann", int(body)))
        fate = f"was killed at statement {statement}" if worker.was_killed else "ended"
        expect(
            f"An award of 10 was sent twice. Your process {fate}, "
            "and another took over. Points added:",
            _take_points(path),
            once,
        )
        if not worker.was_killed:
            break

    for statement in range(1, MOST_STATEMENTS):
        award = (f"race-{statement}", "ann", 10)
        has_raced = _race(path, answer, award, award, statement)
        expect(
            "Two workers had the same award of 10, and one overtook the other at "
            f"statement {statement}. Points added:",
            _take_points(path),
            once,
        )
        if not has_raced:
            break

    for statement in range(1, MOST_STATEMENTS):
        award, rivals = (f"ten-{statement}", "ann", 10), (f"five-{statement}", "ann", 5)
        has_raced = _race(path, answer, award, rivals, statement)
        expect(
            "Two workers had different awards for Ann, of 10 and 5, and one overtook "
            f"the other at statement {statement}. Points added:",
            _take_points(path),
            {"ann": 15, "bob": 0},
        )
        if not has_raced:
            break
    return "Each award counted once, through duplicates, kills and a second worker."


def _outbox(path: Path) -> list[str]:
    with _connect(path) as db:
        return sorted(order for (order,) in db.execute("SELECT order_id FROM outbox"))


def _relay(lab: Lab, answer: Answer, url: str, rows: list[str], story: str) -> None:
    """Run the relay once, and hold the outbox against what the broker answered."""
    path = lab.folder / "outbox.db"
    reports: list[Report] = []
    at_flush: list[str] = []
    newcomers: list[str] = []

    class Watched(ConfirmedPublisher):
        def flush(self, timeout: float | None = None) -> Report:
            if not reports:
                at_flush.extend(_outbox(path))
                if not db.in_transaction:  # Or else the checkout would have to wait.
                    newcomers.append("a newer order")
                    with db:
                        db.execute("INSERT INTO outbox VALUES (?)", newcomers)
            reports.append(super().flush(timeout))
            return reports[-1]

    with _connect(path) as db:
        with db:
            db.execute("CREATE TABLE IF NOT EXISTS outbox (order_id TEXT)")
            db.execute("DELETE FROM outbox")
            db.executemany("INSERT INTO outbox VALUES (?)", [(row,) for row in rows])
        # With on_outcome, closing does not raise for failures that nobody has read.
        with Watched(url, on_outcome=lambda *_: None) as publisher:
            answer(db, publisher)
        is_uncommitted = db.in_transaction

    expect(f"Calls of flush, for {len(rows)} rows:", len(reports), 1)
    if gone := [row for row in rows if row not in at_flush]:
        raise WrongError(
            f"These rows were deleted before their confirms, so a crash during the "
            f"flush would lose them: {gone}"
        )
    failed, left = [each.message_id for each in reports[0].failures], _outbox(path)
    if strange := [each for each in failed if each not in rows]:
        raise WrongError(f"The message ID {strange[0]!r} is not an order's ID.")
    published = reports[0].confirmed + len(failed)
    expect(f"Of {len(rows)} rows, published before the flush:", published, len(rows))
    if is_uncommitted and set(left) >= set(rows):
        raise WrongError(
            "Your deletes were not committed, so every row is still there."
        )
    expect(
        f"{story} Left in the outbox:",
        [row for row in left if row not in newcomers],
        sorted(failed),
    )
    if not set(newcomers) <= set(left):
        raise WrongError(
            "The checkout added a row during your flush. You deleted it unpublished."
        )


def relay_batch(lab: Lab, answer: Answer) -> str:
    # A limit in bytes lets the queue refuse a long ID, and take shorter ones after it.
    rows = orders(6)
    rows[1] += ", for a very large tea set"
    declare(lab, "orders", {"x-max-length-bytes": 30, "x-overflow": "reject-publish"})
    _relay(lab, answer, lab.url, rows, "The queue nacked the orders that did not fit.")
    messages, fitting = lab.take("orders"), [rows[0], *rows[2:5]]
    ids = [message.properties.message_id for message in messages]
    bodies = [message.body.decode(errors="replace") for message in messages]
    expect("The bodies in the queue:", bodies, ids)
    expect("Orders in the queue:", len(set(ids) & set(rows)), len(fitting))

    link = lab.link()
    link.cut_at("Basic.Ack")
    _relay(lab, answer, link.url, orders(3), "The link was cut at the first confirm.")

    with open_channel(lab) as channel:
        channel.queue_delete("orders")
    _relay(lab, answer, lab.url, orders(2), "With no queue, each order was returned.")
    return "Only confirmed rows went. The nacked, unknown and returned ones stayed."
