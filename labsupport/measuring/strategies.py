"""Lesson 08's publishing strategies, with a clock. Connecting and closing are not timed."""

import itertools
import time
from dataclasses import dataclass
from typing import Any

import pika

from labsupport.broker.address import Address
from labsupport.errors import LabError
from labsupport.messaging import ConfirmedPublisher
from labsupport.messaging.connection import Connection

QUEUE = "throughput"
PATIENCE = 30
BURST, BURST_BYTES = 100, 256 * 1024
"""The most that is published before the loop has a turn, so that the broker can get to work."""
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
        limits = {
            "no confirms": BURST,  # It has no limit. This only sizes its runs.
            "batch": self.batch,
            "asynchronous": self.window,
            "ConfirmedPublisher": self.window,
        }
        return limits.get(self.strategy, 1)

    def message(self) -> tuple[str, str, bytes, pika.BasicProperties]:
        mode = 2 if self.persistent else 1
        return "", QUEUE, b"x" * self.size, pika.BasicProperties(delivery_mode=mode)


class _Run:
    """Every strategy is this one loop, on the one pika adapter that has transactions too.

    They differ in what counts as an answer, and in when they wait for it.
    """

    def __init__(self, trial: Trial, count: int) -> None:
        self._trial, self._count, self._message = trial, count, trial.message()
        self._window = count if trial.strategy == "no confirms" else trial.in_flight
        self._burst = max(1, min(BURST, BURST_BYTES // trial.size))
        self._unanswered: dict[int, float] = {}
        self._latencies: list[float] = []
        self._sent, self._may_send_up_to = 0, min(self._window, count)
        self._has_turn_booked = False
        self._start = self._last_news = time.perf_counter()
        self._seconds = 0.0

    def time(self, address: Address) -> Timing:
        def open_channel(connection: Any) -> None:
            connection.channel(on_open_callback=self._choose_mode)

        self._connection: Any = Connection(
            pika.URLParameters(address.url),
            on_open_callback=open_channel,
            on_open_error_callback=lambda *_: loop.stop(),
            on_close_callback=lambda *_: loop.stop(),
        )
        loop = self._connection.ioloop
        self._watch()
        try:
            loop.start()
        finally:
            if not self._connection.is_closed:  # After an interrupt.
                self._connection.abort()
                loop.start()
            loop.close()
        if not self._seconds:
            raise LabError("The broker stopped answering, or lost messages. Run `./lab doctor`.")
        return self._seconds, self._latencies

    def _watch(self) -> None:
        if time.perf_counter() - self._last_news > PATIENCE:
            self._connection.abort()
        self._connection.ioloop.call_later(1, self._watch)

    def _choose_mode(self, channel: Any) -> None:
        def begin(_frame: object = None) -> None:
            self._start = time.perf_counter()
            self._publish()

        self._channel = channel
        if self._trial.strategy == "no confirms":
            begin()
        elif self._trial.strategy == "transaction":
            channel.tx_select(begin)
        else:
            channel.confirm_delivery(self._on_confirm, begin)

    def _publish(self) -> None:
        for _ in range(min(self._may_send_up_to - self._sent, self._burst)):
            self._sent += 1
            self._unanswered[self._sent] = self._last_news = time.perf_counter()
            self._channel.basic_publish(*self._message)
        if self._trial.strategy == "transaction":
            self._channel.tx_commit(lambda _frame: self._cross_off([self._sent]))
        elif self._sent < self._may_send_up_to:
            self._book_turn()
        elif self._trial.strategy == "no confirms":
            self._wait_for_the_queue()

    def _book_turn(self) -> None:
        def take_turn() -> None:
            self._has_turn_booked = False
            self._publish()

        if not self._has_turn_booked:
            self._has_turn_booked = True
            self._connection.ioloop.call_later(0, take_turn)

    def _on_confirm(self, frame: Any) -> None:
        tag, multiple = frame.method.delivery_tag, frame.method.multiple
        earlier = itertools.takewhile(lambda number: number <= tag, self._unanswered)
        self._cross_off(list(earlier) if multiple else [tag])

    def _cross_off(self, numbers: list[int]) -> None:
        now = time.perf_counter()
        self._latencies += [now - self._unanswered.pop(number) for number in numbers]
        answered = len(self._latencies)
        if answered == self._count:
            self._finish()
        elif self._trial.strategy == "asynchronous" or answered == self._may_send_up_to:
            self._may_send_up_to = min(answered + self._window, self._count)
            self._book_turn()

    def _wait_for_the_queue(self, frame: Any = None) -> None:
        """With no confirms, stopping at the last publish would time a buffer in this process."""
        if frame and frame.method.message_count >= self._count:
            self._finish()
        else:
            self._channel.queue_declare(QUEUE, passive=True, callback=self._wait_for_the_queue)

    def _finish(self) -> None:
        self._seconds = time.perf_counter() - self._start
        self._connection.close()


def by_strategy(address: Address, trial: Trial, count: int) -> Timing:
    return _Run(trial, count).time(address)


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
    **dict.fromkeys(("no confirms", "transaction", "single", "batch", "asynchronous"), by_strategy),
    "ConfirmedPublisher": confirmed_publisher,
}
