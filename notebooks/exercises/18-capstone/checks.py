"""Each fault is first placed at the step where it hurts. Then comes the slow storm."""

import contextlib
import itertools
import json
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from labsupport import crash, record, run_until_stopped
from labsupport.course.capstone import QUEUES, Tally, storm
from labsupport.course.pipeline import open_database, watched
from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    eventually,
    expect,
    open_channel,
    send,
    watch,
)
from labsupport.learning.watchdog import STUCK_SECONDS
from labsupport.messaging import Delivery, PermanentError
from labsupport.waiting import WaitTimeoutError, poll, unchanged_for

ORDERS, DECLINED = 1300, 1
SLOW_BANK, SLOWER_BANK, BAD_CARD = 42, 43, 777
LEAST_WAIT = 0.09  # The exercise says 0.1 s, which a TTL may round down.


def _audit(tally: Tally) -> str:
    wanted = {
        "processed": ORDERS - DECLINED,
        "processed twice": 0,
        "dead-lettered": DECLINED,
        "lost": 0,
    }
    expect(
        f"Of {ORDERS:,} orders:", {name: tally.ledger[name] for name in wanted}, wanted
    )
    return (
        f"In the storm: {sum(tally.faults.values())} faults, "
        f"{tally.ledger['delivered again']} orders delivered again, none lost and none "
        "charged twice."
    )


def _delivery(order: int, attempt: int = 1, redelivered: bool = False) -> Delivery:
    return Delivery(f"order-{order}", {"order": order}, attempt, redelivered)


def _handle_each(folder: Path, answer: Answer, *deliveries: Delivery) -> list[int]:
    """A worker. Returns the orders for which the bank's error came through."""
    watch(answer)
    db, raised = open_database(folder, "bank"), []
    for delivery in deliveries:
        try:
            answer(db, delivery)
        except (TimeoutError, PermanentError):
            raised.append(delivery.data["order"])
    return raised


def _die_after_commit(folder: Path, answer: Answer, order: int, nth: int) -> None:
    """A worker, which is killed if any statement follows its nth commit."""
    watch(answer)
    db, committed = open_database(folder, "bank"), set()

    def before(_statement: str) -> None:
        if db.total_changes and not db.in_transaction:
            committed.add(db.total_changes)
            if len(committed) == nth:
                crash()

    db.set_trace_callback(before)
    answer(db, _delivery(order))


def _pause_before_writing(folder: Path, answer: Answer, order: int) -> None:
    """A worker, which waits for `stop()` after its reads and before it holds a lock."""
    watch(answer, endless=True)
    db = open_database(folder, "bank")

    def before(statement: str) -> None:
        if not (db.in_transaction or statement.lstrip().upper().startswith("SELECT")):
            record("paused")
            run_until_stopped()

    db.set_trace_callback(before)
    with contextlib.suppress(
        sqlite3.Error
    ):  # The loser may raise, and is then retried.
        answer(db, _delivery(order))


def handle(lab: Lab, answer: Answer) -> str:
    def deliver(*deliveries: Delivery) -> list[int]:
        return list(lab.worker(_handle_each, lab.folder, answer, *deliveries).join())

    def expect_one_charge(order: int, story: str) -> None:
        with contextlib.closing(open_database(lab.folder, "bank")) as db:
            rows = db.execute("SELECT 1 FROM charges WHERE order_id = ?", (order,))
            count = len(rows.fetchall())
        if count != 1:
            harm = f"charged {count} times" if count else "never charged"
            raise WrongError(f"{story} The order was {harm}.")

    deliver(_delivery(1))
    expect_one_charge(1, "Your handler returned, and its process ended.")

    for nth in range(1, 6):
        worker = lab.worker(_die_after_commit, lab.folder, answer, 10 + nth, nth)
        worker.join()
        if not worker.was_killed:
            break
        deliver(_delivery(10 + nth, redelivered=True))
        story = (
            "Payments was killed between two of your commits, and got the order again."
        )
        expect_one_charge(10 + nth, story)

    raised = deliver(
        _delivery(1),
        _delivery(2, redelivered=True),
        _delivery(SLOW_BANK),
        _delivery(BAD_CARD),
    )
    expect_one_charge(1, "Payments restarted, and the relay sent an order again.")
    expect_one_charge(2, "An order came as redelivered, though nobody had begun on it.")
    if BAD_CARD not in raised:
        raise WrongError(
            "A card was declined and your handler returned, so the order would be "
            "acked and not parked. Let the error through."
        )
    retry = [_delivery(SLOW_BANK + 100), _delivery(SLOW_BANK + 100, attempt=2)]
    deliver(*retry[: 2 if SLOW_BANK in raised else 1])
    expect_one_charge(SLOW_BANK + 100, "The bank timed out at the first attempt.")

    slower = lab.worker(_pause_before_writing, lab.folder, answer, 3, name="slower")
    lab.wait_until(lambda: lab.events("paused") or not slower.is_alive, 30)
    deliver(_delivery(3))
    slower.stop()
    expect_one_charge(3, "Two workers got a copy each at the same moment.")
    return _audit(storm(lab, ORDERS, handler=answer))


def _work(delivery: Delivery) -> None:
    order = delivery.data["order"]
    record("begun", order, message_id=delivery.id)
    if order == BAD_CARD:
        raise PermanentError("card declined")
    if delivery.attempt <= {SLOW_BANK: 1, SLOWER_BANK: 2}.get(order % 100, 0):
        raise TimeoutError("no answer from the bank")
    record("done", order)


def _die_at_work(delivery: Delivery) -> None:
    order = delivery.data["order"]
    record("begun", order, message_id=delivery.id, attempt=delivery.attempt)
    for _ in range(25):  # Each turn lets pika's thread send an ack that came too early.
        time.sleep(0.02)
    crash()


def _consume_in_calm(url: str, answer: Answer, work: Answer) -> None:
    """A worker. Nothing goes wrong with the network, so no error is excused."""
    watch(answer, endless=True)
    while True:
        answer(url, work)
        time.sleep(0.1)


def _place(lab: Lab, order: int) -> None:
    body = json.dumps({"order": order})
    send(lab, QUEUES.name, body, message_id=f"order-{order}", delivery_mode=2)


def _wait(lab: Lab, condition: Callable[[], object], otherwise: str) -> None:
    """For longer than the worker's own watch, whose verdict has the line."""
    try:
        lab.wait_until(condition, STUCK_SECONDS + 5)
    except WaitTimeoutError:
        raise WrongError(otherwise) from None


def _follow(lab: Lab, order: int, story: str, *wanted: str) -> None:
    """Wait until the order is settled and no queue holds it, and compare its fate."""
    wanted = wanted or ("charged",)

    def count(kind: str) -> int:
        return sum(event.id == order for event in lab.events(kind))

    def is_empty() -> bool:
        queues = set(QUEUES.arguments()) - {QUEUES.parked}
        return not any(lab.counts(queue).total for queue in queues)

    has_vanished = unchanged_for(3, is_empty)
    too_many = count("begun") + 10  # Tries during the fault itself were not its doing.

    def has_ended() -> bool:
        if count("begun") > too_many:
            return True
        is_known = count("done") or lab.counts(QUEUES.parked).ready
        return is_empty() if is_known else has_vanished()

    _wait(
        lab,
        has_ended,
        f"{story} The order is still in a queue. Does your consumer settle every "
        "message, and return once it can get no more?",
    )
    if count("begun") > too_many:
        raise WrongError(
            f"{story} The order was handled over ten times. Is `attempt` higher on "
            "each retry, and is a hopeless order given up?"
        )
    is_parked = lab.drain(QUEUES.parked)
    fate = "parked" if is_parked else "charged" if count("done") else "lost"
    if fate not in wanted:
        raise WrongError(
            f"{story} The order was {fate}, and should have been {' or '.join(wanted)}."
        )


def _require_a_wait(lab: Lab, order: int) -> None:
    tries = [event.time for event in lab.events("begun") if event.id == order]
    waits = (later - earlier for earlier, later in itertools.pairwise(tries))
    if (wait := min(waits, default=LEAST_WAIT)) < LEAST_WAIT:
        raise WrongError(
            f"A retry came after {wait * 1000:.0f} ms. A bank that is down for a "
            "moment would use up all of an order's attempts. Let the order wait at "
            "least 0.1 s."
        )


def consume(lab: Lab, answer: Answer) -> str:
    with open_channel(lab) as channel:
        QUEUES.declare(channel)
    _place(lab, 1)
    worker = lab.worker(_consume_in_calm, lab.url, answer, _die_at_work)
    _wait(
        lab,
        lambda: not worker.is_alive,
        "An order was waiting, and `handle` was never called with it. Does consume "
        "subscribe to orders, and then stay until the channel closes?",
    )
    worker.join()
    seen = [event.details for event in lab.events("begun")]
    ids = [each["message_id"] for each in seen]
    expect("The ID of the Delivery for the message order-1:", ids, ["order-1"])
    expect("The first `attempt` at an order:", seen[0]["attempt"], 1)
    eventually(
        lab,
        "Payments was killed inside `handle`, and the broker had already let the order "
        "go. When is it acked? Orders back in the queue:",
        lambda: lab.counts(QUEUES.name).ready,
        1,
    )

    worker = lab.worker(_consume_in_calm, lab.url, answer, _work)
    _follow(lab, 1, "An order came again after a crash.")
    for order, story, *wanted in (
        (SLOW_BANK, "The bank timed out at the first attempt.", "charged"),
        (SLOWER_BANK, "The bank timed out at attempts 1 and 2.", "charged", "parked"),
        (BAD_CARD, "A card was declined.", "parked"),
    ):
        _place(lab, order)
        _follow(lab, order, story, *wanted)
        _require_a_wait(lab, order)
    ids = [e.details["message_id"] for e in lab.events("begun")]
    wanted_ids = {f"order-{order}" for order in (1, SLOW_BANK, SLOWER_BANK, BAD_CARD)}
    expect("The IDs that `handle` saw, retries included:", set(ids), wanted_ids)
    worker.kill()

    link = lab.link(record=False)
    for nth in range(1, 100):  # No resend gets through either.
        link.cut_at("Basic.Publish", nth=nth)
    worker = lab.worker(watched, answer, True, lab.folder, answer, link.url, _work)
    _place(lab, SLOW_BANK + 100)
    _wait(
        lab,
        lambda: link.cuts or SLOW_BANK + 100 in [e.id for e in lab.events("done")],
        "The bank timed out for another order, and that one was not tried again.",
    )
    # Time for an ack that does not wait for the copy's confirm. A requeue ends it, or
    # the order would use up its deliveries.
    with contextlib.suppress(WaitTimeoutError):
        poll(
            lambda: [e.id for e in lab.events("begun")].count(SLOW_BANK + 100) > 1,
            0.5,
            str,
        )
    worker.kill()
    link = lab.link(record=False)
    lab.worker(watched, answer, True, lab.folder, answer, link.url, _work)
    story = "Payments was killed before a retry's copy had reached the broker."
    _follow(lab, SLOW_BANK + 100, story)

    _place(lab, 4)  # Once this is charged, there is a connection to cut.
    _follow(lab, 4, "An order came after a restart.")
    link.cut()
    _place(lab, 2)
    _follow(lab, 2, "The connection was lost, and then an order came.")

    link.stall()  # The consumer hears of its cancel once the queue is back.
    with open_channel(lab) as channel:
        channel.queue_delete(QUEUES.name)
        QUEUES.declare(channel)
    link.resume()
    _place(lab, 3)
    _follow(lab, 3, "The broker cancelled your consumer, and then an order came.")
    return _audit(storm(lab, ORDERS, consumer=answer))
