"""Run the order pipeline through faults, and count what came out."""

import json
import os
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from labsupport.broker.handshake import brief_channel
from labsupport.broker.node import BOOT_TIMEOUT
from labsupport.course import pipeline
from labsupport.course.pipeline import QUEUES, Handler, Safeguards, charge
from labsupport.crashtest.rig import Rig
from labsupport.errors import LabError
from labsupport.lab import Lab
from labsupport.workers.journal import Event, record
from labsupport.workers.ledger import Ledger

__all__ = ["FAULTS", "QUEUES", "Safeguards", "Tally", "charge", "drill", "storm"]

MIN_ORDERS, MAX_ORDERS = 500, 1_000_000
STALL_SECONDS = 40
STORM = (
    *["kill payments"] * 3,
    *["kill relay"] * 2,
    *["cut at a publish", "cut at a confirm", "cut at a delivery"],
    *["cut at an ack"] * 2,
    *["kill broker"] * 2,
)
CUTS = {
    "cut at a publish": ("relay", "Basic.Publish"),
    "cut at a confirm": ("relay", "Basic.Ack"),
    "cut at a delivery": ("payments", "Basic.Deliver"),
    "cut at an ack": ("payments", "Basic.Ack"),
}
FAULTS = ("shop crashes", "payments crashes", "kill broker", "bank times out", *CUTS)
ALL_ON = Safeguards()


@dataclass(frozen=True)
class Tally:
    """What a storm or a drill did, and what came of the orders."""

    ledger: Ledger
    events: list[Event]

    @property
    def faults(self) -> dict[str, int]:
        names = [event.id for event in self.events if event.kind == "fault"]
        return {name: names.count(name) for name in sorted(set(names))}

    def __repr__(self) -> str:
        return f"{self.faults}: {self.ledger}"


def storm(
    lab: Lab,
    orders: int = 10_000,
    seed: int = 1,
    *,
    safeguards: Safeguards = ALL_ON,
    handler: Handler | None = None,
    consumer: Callable[..., object] | None = None,
) -> Tally:
    """Twelve faults in a seeded order, each in its own stretch of the orders."""
    if not MIN_ORDERS <= orders <= MAX_ORDERS:
        raise LabError(f"A storm takes {MIN_ORDERS} to {MAX_ORDERS:,} orders, not {orders:,}.")
    chance = random.Random(seed)
    stretch = orders // (len(STORM) + 1)
    with _Run(lab, safeguards, STORM) as run:
        run.start_relay()
        run.start_payments(handler, consumer)
        for index, fault in enumerate(chance.sample(STORM, len(STORM))):
            offset = chance.randint(stretch // 4, stretch // 2)
            run.strike(fault, index * stretch, offset, up_to=(index + 1) * stretch)
        run.accept(orders)
        return run.finish(orders)


def drill(lab: Lab, fault: str, safeguards: Safeguards = ALL_ON) -> Tally:
    """200 orders and one fault, placed at order 100 or its frame, never by the clock."""
    if fault not in FAULTS:
        raise LabError(f"There is no fault {fault!r}. Choose from: {', '.join(FAULTS)}.")
    orders, middle = 200, 100
    with _Run(lab, safeguards, [fault]) as run:
        run.start_relay()
        if fault in CUTS:
            run.start_payments()
            run.strike(fault, 0, middle, up_to=orders)
        elif fault == "kill broker":
            run.accept(orders)
            lab.wait_for(QUEUES.name, ready=orders, timeout=STALL_SECONDS)
            run.wait(lambda: not run.unsent())
            run.kill_broker()
            run.start_payments()
        else:
            # The bank times out for orders 42 and 142 in every run.
            run.start_payments(crash_at=middle if fault == "payments crashes" else 0)
            run.accept(orders, crash_at=middle if fault == "shop crashes" else 0)
        return run.finish(orders)


class _Run:
    def __init__(self, lab: Lab, safeguards: Safeguards, faults: Sequence[str]) -> None:
        self._lab, self._safeguards = lab, safeguards
        self._rig = Rig(lab.nodes[0], STALL_SECONDS, lab.raise_faults)
        lab.reset()
        with brief_channel(lab.address) as channel:
            safeguards.declare(channel)
        self._rig.queues_were_declared()
        self._shop, self._bank = (
            pipeline.open_database(lab.folder, name) for name in ("shop", "bank")
        )
        to_be_cut = {CUTS[fault][0] for fault in faults if fault in CUTS}
        self._links = {name: lab.link(record=False) for name in to_be_cut}
        self._allowed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lab.disconnect()
        self._shop.close()
        self._bank.close()

    def start_relay(self) -> None:
        job = (pipeline.relay, self._lab.folder, self._url_for("relay"), self._safeguards)
        self._start("relay", pipeline.supervised, *job)

    def start_payments(
        self,
        handler: Handler | None = None,
        consumer: Callable[..., object] | None = None,
        crash_at: int = 0,
    ) -> None:
        folder, url = self._lab.folder, self._url_for("payments")
        job = (pipeline.payments, folder, url, self._safeguards, handler, consumer, crash_at)
        if code := consumer or handler:
            self._start("payments", pipeline.watched, code, code is consumer, folder, *job)
        else:
            self._start("payments", pipeline.supervised, *job)

    def accept(self, up_to: int, crash_at: int = 0) -> None:
        """Let the shop take orders up to this number, once it has taken those allowed before."""
        if self._allowed:
            self.wait(lambda: self._progress()[0] >= self._allowed)
        else:
            job = (self._lab.folder, self._lab.url, self._safeguards, crash_at)
            self._start("shop", pipeline.take_orders, *job)
        with self._shop:
            self._shop.execute("INSERT INTO allowed VALUES (?)", (up_to,))
        self._allowed = up_to

    def strike(self, fault: str, after: int, offset: int, up_to: int) -> None:
        """Let in the orders from `after` to `up_to`, and strike `offset` messages into them."""
        if fault in CUTS:
            service, frame = CUTS[fault]
            link = self._links[service]
            if frame == "Basic.Ack":
                # One ack can cover many messages, so they cannot be counted up to the place.
                self.accept(after + offset)
                self.wait(lambda: self._highest_charged() >= after + offset - 1)
            link.cut_at(frame, nth=1 if frame == "Basic.Ack" else offset)
            self.accept(up_to)
            # A consumer that sends no acks cannot be cut at one.
            self._rig.await_cut(link, self._progress, lambda: self._highest_charged() >= up_to - 2)
            return
        self.accept(up_to)
        self.wait(lambda: self._highest_charged() >= after + offset)
        if fault == "kill broker":
            self.kill_broker()
        else:
            self._rig.kill(fault.removeprefix("kill "), "worker killed")

    def kill_broker(self) -> None:
        outage = self._lab.folder / pipeline.OUTAGE
        outage.touch()
        os.utime(outage, (0, time.time() + BOOT_TIMEOUT))  # At the latest.
        self._rig.kill_broker()
        outage.touch()

    def unsent(self) -> int:
        return int(self._shop.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def wait(self, condition: Callable[[], object]) -> None:
        """Give up only when nothing moves any more."""
        if not self._rig.wait(condition, self._progress):
            accepted, charges = self._progress()
            raise LabError(
                f"The pipeline stalled after {charges:,} charges for {accepted:,} orders. "
                "Does the consumer settle every message, and notice a lost connection?"
            )

    def finish(self, orders: int) -> Tally:
        """Count once everything has been empty and still. A missing charge gets longest to come."""
        last, since = None, 0.0

        def is_over() -> bool:
            nonlocal last, since
            now = self._progress()
            if now[0] < orders or now != last or self.unsent() or self._in_queues():
                last, since = now, time.monotonic()
                return False
            return time.monotonic() - since > (0.25 if self._orders_charged() == orders else 1)

        self.wait(is_over)
        self._lab.disconnect()
        for message in self._lab.take(QUEUES.parked):
            record("dead-lettered", json.loads(message.body)["order"])
        # A worker can die between a commit and a note of it, so these two come from the databases.
        events = self._lab.events() + self._rig.faults
        for kind, rows in (
            ("accepted", self._shop.execute("SELECT id, at FROM orders")),
            ("processed", self._bank.execute("SELECT order_id, at FROM charges")),
        ):
            events += (Event(kind, order, "database", at, {}) for order, at in rows)
        events.sort(key=lambda event: event.time)
        return Tally(Ledger(events), events)

    def _url_for(self, service: str) -> str:
        return self._links.get(service, self._lab).url

    def _start(self, name: str, service: Callable[..., None], *args: object) -> None:
        worker = self._lab.worker(service, *args, name=name)

        def has_crashed() -> bool:
            if was_killed := worker.was_killed:
                self._rig.note("worker killed")
            return was_killed

        self._rig.supervise(name, worker, has_crashed)

    def _orders_charged(self) -> int:
        return int(self._bank.execute("SELECT count(DISTINCT order_id) FROM charges").fetchone()[0])

    def _highest_charged(self) -> int:
        return int(self._bank.execute("SELECT ifnull(max(order_id), 0) FROM charges").fetchone()[0])

    def _progress(self) -> tuple[int, int]:
        accepted = self._shop.execute("SELECT ifnull(max(id), 0) FROM orders").fetchone()[0]
        charges = self._bank.execute("SELECT ifnull(max(rowid), 0) FROM charges").fetchone()[0]
        return accepted, charges

    def _in_queues(self) -> bool:
        queues = self._lab.broker.api.get("queues", self._lab.address.vhost)
        return any(queue.get("messages", 1) for queue in queues if queue["name"] != QUEUES.parked)
