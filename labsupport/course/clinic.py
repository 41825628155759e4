"""Run one of the clinic's shops for a day, and keep the evidence."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pika

from labsupport import views
from labsupport.course.patients import CASES, Case
from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.lab import Lab
from labsupport.link.frames import Frame
from labsupport.link.link import Link
from labsupport.sandbox.inventory import Counts
from labsupport.waiting import unchanged_for
from labsupport.workers.in_worker import run_until_stopped
from labsupport.workers.journal import record
from labsupport.workers.ledger import Ledger

if TYPE_CHECKING:
    import pandas as pd

ORDERS, ODD_ORDER = 6, 3
PARTS = ("wire", "send", "consume")
COLUMNS = ("accepted", "processed", "processed twice", "dead-lettered", "lost")
TRAFFIC = ("Publish", "Consume", "Deliver", "Ack", "Nack", "Reject", "Return")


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
            way = f"{frame.connection} {'->' if frame.sender == 'client' else '<-'}"
            kind = frame.name.removeprefix("Basic.") + ("" if frame.arrived else " (cut)")
            return {"who": way, "frame": kind, "details": details, "body": frame.body.decode()}

        pd.set_option("display.max_colwidth", 100)
        return pd.DataFrame(map(row, self.frames[:40]))


def examine(lab: Lab, number: int, repair: Callable[[Any], object] | None = None) -> Evidence:
    """Case 0 is the healthy shop. `repair(shop)` may set one of shop.wire, .send and .consume."""
    if number not in range(len(CASES)):
        raise LabError(f"The cases are numbered 0 to {len(CASES) - 1}, not {number!r}.")
    case = _repaired(CASES[number], repair) if repair else CASES[number]
    lab.reset()
    with lab.connect() as connection:
        case.wire(connection.channel())
    link = lab.link()
    _check_out(lab, case, link)
    steps = {"the checkout has closed": lab.counts("orders")}
    if case.day == "restart":
        lab.nodes[0].stop()
        lab.nodes[0].start()
        steps["next morning"] = lab.counts("orders")
    worker = lab.worker(_payments, link.url, case.consume, case.day == "deploy")
    if case.day == "deploy":
        lab.wait_until(lambda: ODD_ORDER in [event.id for event in lab.events("delivered")])
        steps["just before the deploy"] = _at_rest(lab)
        worker.kill()
        lab.wait_for("orders", consumers=0)
        lab.worker(_payments, link.url, case.consume, False)
    lab.wait_for("orders", consumers=1)
    _at_rest(lab)
    link.stall()  # Holds a spinning consumer still.
    steps["payments has run"] = _at_rest(lab)
    frames = link.frames(*(f"Basic.{name}" for name in TRAFFIC))
    topology = lab.topology()
    lab.disconnect()
    for queue, kind in ("failed", "dead-lettered"), ("orders", "queued"):
        for body in lab.drain(queue):
            record(kind, json.loads(body)["number"])
    return Evidence(lab.ledger(), steps, frames, topology)


def _repaired(case: Case, repair: Callable[[Any], object]) -> Case:
    shop = SimpleNamespace()
    repair(shop)
    if len(vars(shop)) != 1 or not set(vars(shop)) <= set(PARTS):
        raise LabError("Replace exactly one part: set shop.wire, shop.send or shop.consume.")
    return replace(case, **vars(shop))


def _check_out(lab: Lab, case: Case, link: Link) -> None:
    """Send each order and wait for its confirm. If the connection drops, send it again."""
    odd_cents = {"voucher": 0, "garbled order": "2,400"}.get(case.day, 2400)
    todo = [
        {"number": n, "cents": odd_cents if n == ODD_ORDER else 2400} for n in range(1, ORDERS + 1)
    ]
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

    if case.day == "bad network":
        link.cut_at("Basic.Ack", delivery_tag=ODD_ORDER)
        with lab.expect_disconnect():
            send_what_is_left()
    send_what_is_left()


def _payments(url: str, consume: Callable[..., object], gets_stuck: bool) -> None:
    seen: set[str] = set()

    def charge(message_id: str, body: bytes) -> bool:
        order = json.loads(body)
        record("delivered", order["number"])
        if gets_stuck and order["number"] == ODD_ORDER:
            time.sleep(600)
        cents = int(order["cents"])
        if message_id not in seen:
            seen.add(message_id)
            record("processed", order["number"])
        return cents > 0

    parameters = pika.URLParameters(url)
    parameters.client_properties = {"connection_name": "payments"}
    with pika.Connection(parameters) as connection:
        consume(connection.channel(), charge)
        run_until_stopped()


def _at_rest(lab: Lab) -> Counts:
    """The counts, once they and the payments have not changed for a while."""
    is_still = unchanged_for(0.4, lambda: (lab.counts("orders"), len(lab.events("processed"))))
    with contextlib.suppress(TimeoutError):
        lab.wait_until(is_still, 5)
    return lab.counts("orders")
