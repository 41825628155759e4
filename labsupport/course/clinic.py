"""Run one of the clinic's shops for a day, and keep the evidence."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from labsupport import views
from labsupport.course.clinic_payments import payments
from labsupport.course.patients import CASES, Case, Day, case_of
from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.lab import Lab
from labsupport.link.frames import Frame
from labsupport.link.link import Link
from labsupport.sandbox.inventory import Counts
from labsupport.waiting import WaitTimeoutError, unchanged_for
from labsupport.workers.journal import record
from labsupport.workers.ledger import Ledger
from labsupport.workers.worker import Worker

if TYPE_CHECKING:
    import pandas as pd

ORDERS = 6
IDLE_REPORTS = 8
PARTS = ("wire", "send", "consume")
COLUMNS = ("accepted", "processed", "processed twice", "dead-lettered", "lost")
TRAFFIC = ("Publish", "Consume", "Deliver", "Ack", "Nack", "Reject", "Return")
Repair = Callable[[Any], object]


@dataclass(frozen=True)
class Evidence:
    ledger: Ledger
    steps: dict[str, Counts]
    frames: list[Frame]
    topology: views.Picture

    def symptoms(self) -> views.Picture:
        """The queue's counters through the day, under what the accountants found."""
        found = ", ".join(f"{self.ledger[name]} {name}" for name in COLUMNS if self.ledger[name])
        picture = views.counters(self.steps, found)
        return replace(picture, text=f"{found}\n{picture.text}")

    def traffic(self) -> pd.DataFrame:
        """The first 40 frames that carried or settled a message."""
        with uninterrupted():
            import pandas as pd

        def row(frame: Frame) -> dict[str, object]:
            fields = {**vars(frame.method), **(vars(frame.properties) if frame.properties else {})}
            names = (
                "routing_key",
                "message_id",
                "delivery_mode",
                "delivery_tag",
                "requeue",
                "no_ack",
            )
            details = " ".join(f"{name}={fields[name]}" for name in names if name in fields)
            way = f"{frame.connection}\xa0{'→' if frame.sender == 'client' else '←'}"
            kind = frame.name.removeprefix("Basic.") + ("" if frame.arrived else " (cut)")
            return {"who": way, "frame": kind, "details": details, "body": frame.body.decode()}

        pd.set_option("display.max_colwidth", 100)
        return pd.DataFrame(map(row, self.frames[:40]))


def examine(lab: Lab, number: int, repair: Repair | None = None) -> Evidence:
    """Case 0 is the healthy shop. `repair(shop)` may set one of shop.wire, .send and .consume."""
    if number not in range(len(CASES)):
        raise LabError(f"The cases are numbered 0 to {len(CASES) - 1}, not {number!r}.")
    return run_day(lab, replace(CASES[number], **(one_part(repair) if repair else {})))


def walk_in(lab: Lab, seed: int, repair: Repair | None = None) -> Evidence:
    """A shop with one or two faults, which the seed picks. `repair(shop)` may set any parts."""
    parts = set_by(repair) if repair else {}
    if parts.pop("seed", seed) != seed:
        raise LabError(f"That repair sets another shop.seed than {seed!r}. Make the two agree.")
    if type(seed) is not int:
        raise LabError(f"A seed is a whole number, not {seed!r}.")
    return run_day(lab, replace(case_of(seed), **parts))


def set_by(repair: Repair) -> dict[str, Any]:
    """The parts that a repair replaces, and its seed if it names one."""
    shop = SimpleNamespace()
    repair(shop)
    for name, value in vars(shop).items():
        if name not in (*PARTS, "seed"):
            raise LabError(f"A shop has no part {name!r}. Its parts are wire, send and consume.")
        if name in PARTS and not callable(value):
            raise LabError(f"Set shop.{name} to a function, without calling it.")
    return vars(shop)


def one_part(repair: Repair) -> dict[str, Any]:
    if len(parts := set_by(repair)) != 1 or "seed" in parts:
        raise LabError("Replace exactly one part: set shop.wire, shop.send or shop.consume.")
    return parts


def orders_of(day: Day) -> list[dict[str, Any]]:
    odd_cents = {day.voucher: 0, day.garbled: "2,400"}
    return [{"number": n, "cents": odd_cents.get(n, 2400)} for n in range(1, ORDERS + 1)]


def run_day(lab: Lab, case: Case) -> Evidence:
    lab.reset()
    with lab.connect() as connection:
        case.wire(connection.channel())
    link = lab.link()
    _check_out(lab, case, link)
    steps = {"the checkout has closed": lab.counts("orders")}
    if case.day.restart:
        lab.nodes[0].stop()
        lab.nodes[0].start()
        steps["next morning"] = lab.counts("orders")
    link.cut_at("Basic.Publish")  # Only a repair does that, to pass an order on by hand.
    worker = _run_payments(lab, case, link, hang_at=case.day.deploy)
    if case.day.deploy:
        steps["just before the deploy"] = _steady_counts(lab)
        worker.kill()
        lab.wait_for("orders", consumers=0)
        worker = _run_payments(lab, case, link)
    if not link.disarm():
        worker.kill()
        _run_payments(lab, case, link)
    link.stall()  # Holds a spinning consumer still.
    steps["payments has run"] = _steady_counts(lab)
    frames = link.frames(*(f"Basic.{name}" for name in TRAFFIC))
    topology = lab.topology()
    lab.disconnect()
    lab.wait_for("orders", consumers=0)  # What it held is back in the queue by then.
    for queue, kind in ("failed", "dead-lettered"), ("orders", "queued"):
        for _, properties, body in lab.take(queue):
            marks = {"message_id": properties.message_id, "mode": properties.delivery_mode or 1}
            record(kind, json.loads(body)["number"], **marks)
    return Evidence(lab.ledger(), steps, frames, topology)


def _check_out(lab: Lab, case: Case, link: Link) -> None:
    """Send each order and wait for its confirm. If the connection drops, send it again."""
    todo = orders_of(case.day)
    for order in todo:
        record("accepted", order["number"])

    def send_what_is_left() -> None:
        answers: list[object] = []
        with lab.connect("checkout", via=link) as connection:
            channel = connection.channel()
            channel.confirm_delivery(answers.append)
            while todo:
                answers.clear()
                case.send(channel, dict(todo[0]))
                lab.wait_until(lambda: answers or not connection.is_open, 5)
                if not answers:
                    return
                todo.pop(0)

    if case.day.bad_network:
        link.cut_at("Basic.Ack", delivery_tag=case.day.bad_network)
        with lab.expect_disconnect():
            send_what_is_left()
    send_what_is_left()


def _run_payments(lab: Lab, case: Case, link: Link, hang_at: int = 0) -> Worker:
    """Return once it gets no further. That is timed by its own reports, which load slows too."""
    seen = {event.details["message_id"] for event in lab.events("processed")}
    # A learner's own code may put things off, and so is given longer.
    pause = 0.01 if getattr(case.consume, "__module__", "") == Case.__module__ else 0.05
    last, since, cuts = None, 0, link.cuts
    worker = lab.worker(payments, link.url, case.consume, seen, hang_at, pause)
    lab.wait_until(lambda: lab.counts("orders").consumers or link.cuts > cuts, 20)

    def is_at_rest() -> bool:
        nonlocal last, since
        # A consumer that spins is delivered to without end, and that is no progress.
        progress = lab.counts("orders").total, min(len(lab.events("delivered")), 50)
        reports = len(lab.events("idle"))
        if progress != last:
            last, since = progress, reports
        return reports - since >= IDLE_REPORTS or link.cuts > cuts

    with contextlib.suppress(WaitTimeoutError):
        lab.wait_until(is_at_rest, 20)
    return worker


def _steady_counts(lab: Lab) -> Counts:
    with contextlib.suppress(WaitTimeoutError):
        lab.wait_until(unchanged_for(0.1, lambda: [lab.counts("orders")]), 5)
    return lab.counts("orders")
