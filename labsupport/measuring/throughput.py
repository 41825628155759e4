"""Measure publishing, one row a run."""

from __future__ import annotations

import contextlib
import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from labsupport import faults
from labsupport.broker import handshake
from labsupport.broker.address import Address
from labsupport.broker.discovery import Broker
from labsupport.broker.management import RefusedError
from labsupport.errors import LabError
from labsupport.link.link import Link, require_rtt
from labsupport.measuring.method import combinations, interleave, machine
from labsupport.measuring.strategies import QUEUE, STRATEGIES, Route, Trial

if TYPE_CHECKING:
    import pandas as pd

MIB = 1024 * 1024
MAX_MESSAGE_SIZE = 16 * MIB  # RabbitMQ's default for max_message_size.
BYTES_TO_INDEX_A_MESSAGE = 200
QUEUE_TYPES = ("classic", "quorum")


class MeasuredLab(Protocol):
    """What a measurement needs of a lab."""

    @property
    def broker(self) -> Broker: ...
    @property
    def address(self) -> Address: ...


@dataclass(frozen=True)
class Cap:
    """The most that one run may put in a queue."""

    messages: int
    size: int
    reason: str

    def most(self, size: int) -> int:
        return min(self.messages, self.size // (size + BYTES_TO_INDEX_A_MESSAGE))


def measure(
    lab: MeasuredLab,
    *,
    strategy: Any = STRATEGIES,
    queue: Any = "quorum",
    size: Any = 100,
    batch: Any = 100,
    window: Any = 1000,
    persistent: Any = True,
    rtt_ms: Any = 0,
    count: int | None = None,
    thorough: bool = False,
) -> pd.DataFrame:
    """Time each combination of the settings. Any of them but `count` may be a list.

    Without `count`, the warm-up picks one that makes a run last 0.2 s, or 1.5 s if `thorough`.
    """
    factors = {"strategy": strategy, "queue": queue, "size": size, "batch": batch, "window": window}
    settings = combinations({**factors, "persistent": persistent, "rtt_ms": rtt_ms})
    trials = [Trial(**setting) for setting in settings]
    for trial in trials:
        require_sensible(trial, count)
    cap = _cap(lab.broker)
    for trial in trials:
        if (count or 1) > cap.most(trial.size):
            raise LabError(
                f"{count or 1:,} messages of {trial.size:,} bytes are too much for one run: "
                f"{cap.reason}. Up to {cap.most(trial.size):,} of that size fit."
            )
    _refuse_if_blocked(lab.broker)
    seconds, repeats = (1.5, 7) if thorough else (0.2, 3)
    counts: dict[Trial, int] = {}

    def fit(trial: Trial, rate: float) -> None:
        """Whole windows, and several of them, so that the first and the last do not dominate."""
        windows = max(4, round(rate * seconds / trial.in_flight))
        counts[trial] = count or min(windows * trial.in_flight, cap.most(trial.size))

    def warm_up(**setting: Any) -> None:
        trial = Trial(**setting)
        with counted_queue(lab.address, trial.queue, None):
            most = count or cap.most(trial.size)
            sent, (took, _) = routes[trial.rtt_ms].time(trial, most, limit=seconds / 3)
        fit(trial, sent / took)

    def run(**setting: Any) -> dict[str, Any]:
        trial = Trial(**setting)
        with counted_queue(lab.address, trial.queue, counts[trial]):
            sent, (took, latencies) = routes[trial.rtt_ms].time(trial, counts[trial])
        if took < seconds / 2:  # One hiccup in the warm-up must not make every run tiny.
            fit(trial, sent / took)
        latencies.sort()
        percentiles = {f"p{p}_ms": _percentile(latencies, p) * 1000 for p in (50, 99)}
        return {"count": sent, "seconds": took, "rate": sent / took, **percentiles}

    with contextlib.ExitStack() as stack:
        routes = {}
        for rtt in {trial.rtt_ms for trial in trials}:
            via = stack.enter_context(Link(lab.address, rtt, record=False)) if rtt else lab
            routes[rtt] = stack.enter_context(Route(via.address))
        results = interleave(run, settings, repeats, warm_up)
    return results.assign(**machine(), rabbitmq=lab.broker.version, broker=lab.broker.kind)


@contextlib.contextmanager
def counted_queue(address: Address, queue_type: str, expected: int | None) -> Iterator[None]:
    """A new queue for one run. The run is void unless the broker then holds every message."""
    with handshake.brief_channel(address) as channel:
        channel.queue_delete(QUEUE)
        channel.queue_declare(QUEUE, durable=True, arguments={"x-queue-type": queue_type})
        try:
            yield
            held = channel.queue_declare(QUEUE, passive=True).method.message_count
        finally:
            if channel.is_open:
                channel.queue_delete(QUEUE, timeout=60)
            faults.raise_first()
    if expected not in (None, held):
        raise LabError(f"The run is void: {expected:,} messages were sent, and {held:,} arrived.")


def require_sensible(trial: Trial, count: int | None) -> None:
    amounts = {"size": trial.size, "batch": trial.batch, "window": trial.window}
    for name, amount in {**amounts, "count": 1 if count is None else count}.items():
        if not isinstance(amount, numbers.Integral) or amount < 1:
            raise LabError(f"{name} must be a whole number, 1 or more, not {amount!r}.")
    for name, value, choices in (
        ("strategy", trial.strategy, STRATEGIES),
        ("queue", trial.queue, QUEUE_TYPES),
    ):
        if value not in choices:
            raise LabError(f"There is no {name} {value!r}. Choose from: {', '.join(choices)}.")
    if trial.size > MAX_MESSAGE_SIZE:
        raise LabError(
            f"A size of {trial.size:,} bytes is over RabbitMQ's usual limit for one message, "
            f"which is {MAX_MESSAGE_SIZE:,}."
        )
    if trial.persistent not in (True, False):
        raise LabError(f"persistent must be True or False, not {trial.persistent!r}.")
    require_rtt(trial.rtt_ms)


def _cap(broker: Broker) -> Cap:
    if broker.kind == "external":
        reason = "a broker at RABBITLAB_URL may be shared, so a run gets 10,000 messages and 32 MiB"
        return Cap(10_000, 32 * MIB, reason)
    # A broker that has only just started has no statistics yet.
    limits = (node.get("mem_limit", 1024 * MIB) for node in broker.api.get("nodes", fresh=False))
    size = min(min(limits) // 4, 2048 * MIB)
    return Cap(5_000_000, size, f"the broker's memory allows a run {size // MIB:,} MiB")


def _refuse_if_blocked(broker: Broker) -> None:
    with contextlib.suppress(RefusedError):
        if alarms := broker.api.alarms():
            raise LabError(f"The broker has a {alarms[0]} alarm, and blocks every publisher.")


def _percentile(ordered: list[float], percent: int) -> float:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else math.nan
