"""Lesson 08's publishing strategies, with a clock. Connecting and closing are not timed."""

import itertools
import threading
import time
import warnings
from dataclasses import dataclass
from typing import Any

import pika

from labsupport.broker.address import Address
from labsupport.broker.handshake import brief_channel
from labsupport.errors import LabError
from labsupport.messaging import ConfirmedPublisher
from labsupport.waiting import poll

QUEUE = "throughput"
PATIENCE = 30
Timing = tuple[float, list[float]]
"""Seconds for the whole run, and for each message from its publish to its confirm."""


@dataclass(frozen=True)
class Trial:
    strategy: str
    queue: str
    size: int
    batch: int
    window: int
    persistent: bool
    rtt_ms: float

    @property
    def in_flight(self) -> int:
        """How many messages may be unanswered at once."""
        by_strategy = {
            "batch": self.batch,
            "asynchronous": self.window,
            "ConfirmedPublisher": self.window,
        }
        return by_strategy.get(self.strategy, 1)

    def message(self) -> tuple[str, str, bytes, pika.BasicProperties]:
        mode = 2 if self.persistent else 1
        return "", QUEUE, b"x" * self.size, pika.BasicProperties(delivery_mode=mode)


class _Confirms:
    """As in lesson 08, with the time of each publish in place of its body."""

    def __init__(self, channel: Any) -> None:
        self._channel, self._changed = channel, threading.Condition()
        self._numbers = itertools.count(1)
        self._pending: dict[int, float] = {}
        self.latencies: list[float] = []
        channel.confirm_delivery(self._on_answer)

    def publish(self, message: tuple[Any, ...]) -> None:
        with self._changed:
            self._pending[next(self._numbers)] = time.perf_counter()
        self._channel.basic_publish(*message)

    def wait(self, until_at_most: int = 0) -> None:
        deadline = time.monotonic() + PATIENCE
        with self._changed:
            while len(self._pending) > until_at_most:
                if not self._channel.is_open or time.monotonic() > deadline:
                    raise LabError("The broker stopped confirming. Run `./lab doctor`.")
                self._changed.wait(0.1)

    def _on_answer(self, frame: Any) -> None:
        now, tag = time.perf_counter(), frame.method.delivery_tag
        with self._changed:
            covered = [tag]
            if frame.method.multiple:
                covered = list(itertools.takewhile(lambda number: number <= tag, self._pending))
            self.latencies += [now - self._pending.pop(number) for number in covered]
            self._changed.notify_all()


def no_confirms(address: Address, trial: Trial, count: int) -> Timing:
    """The clock runs until the queue holds them all, or it would time a buffer in this process."""
    message = trial.message()
    with brief_channel(address) as channel:
        start = time.perf_counter()
        for _ in range(count):
            channel.basic_publish(*message)
        poll(
            lambda: channel.queue_declare(QUEUE, passive=True).method.message_count == count,
            PATIENCE,
            lambda: f"Not all of the {count:,} messages arrived. Run `./lab doctor`.",
        )
        return time.perf_counter() - start, []


def transaction(address: Address, trial: Trial, count: int) -> Timing:
    """One commit a message. pika.Connection has no transactions."""
    message, parameters = trial.message(), pika.URLParameters(address.url)
    parameters.blocked_connection_timeout = PATIENCE
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        connection = pika.BlockingConnection(parameters)
    with connection:
        channel = connection.channel()
        channel.tx_select()
        moments = [time.perf_counter()]
        for _ in range(count):
            channel.basic_publish(*message)
            channel.tx_commit()
            moments.append(time.perf_counter())
    return moments[-1] - moments[0], [end - start for start, end in itertools.pairwise(moments)]


def with_confirms(address: Address, trial: Trial, count: int) -> Timing:
    """Single, batch and asynchronous differ only in when they wait, and for how many."""
    message, limit = trial.message(), trial.in_flight
    every, until_at_most = (1, limit - 1) if trial.strategy == "asynchronous" else (limit, 0)
    with brief_channel(address) as channel:
        confirms = _Confirms(channel)
        start = time.perf_counter()
        for sent in range(1, count + 1):
            confirms.publish(message)
            if sent % every == 0:
                confirms.wait(until_at_most)
        confirms.wait()
        return time.perf_counter() - start, confirms.latencies


def confirmed_publisher(address: Address, trial: Trial, count: int) -> Timing:
    message = trial.message()
    sent: dict[str, float] = {}
    answered: dict[str, float] = {}

    def note(_outcome: str, message_id: str) -> None:
        answered[message_id] = time.perf_counter()

    with ConfirmedPublisher(address.url, window=trial.window, on_outcome=note) as publisher:
        start = time.perf_counter()
        for _ in range(count):
            message_id = publisher.publish(*message)
            sent[message_id] = time.perf_counter()
        for failure in publisher.flush().failures:
            raise LabError(f"A message was {failure.outcome}: {failure.reason}")
        seconds = time.perf_counter() - start
    return seconds, [max(answered[message_id] - at, 0) for message_id, at in sent.items()]


STRATEGIES = {
    "no confirms": no_confirms,
    "transaction": transaction,
    "single": with_confirms,
    "batch": with_confirms,
    "asynchronous": with_confirms,
    "ConfirmedPublisher": confirmed_publisher,
}
