"""Lesson 08's publishing strategies, with a clock. Connecting and closing are not timed."""

import itertools
import math
import time
from dataclasses import dataclass
from typing import Any, Self

import pika

from labsupport.broker.address import Address
from labsupport.errors import LabError
from labsupport.messaging import ConfirmedPublisher
from labsupport.messaging.connection import Connection

QUEUE = "throughput"
STRATEGIES = ("no confirms", "transaction", "single", "batch", "asynchronous", "ConfirmedPublisher")
PATIENCE = 30
NO_ANSWER = "The broker stopped answering, or lost messages. Run `./lab doctor`."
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

    def __init__(self, connection: Any, trial: Trial, count: int, limit: float) -> None:
        self._connection, self._limit = connection, limit
        self._trial, self.count, self._message = trial, count, trial.message()
        self._window = count if trial.strategy == "no confirms" else trial.in_flight
        self._burst = max(1, min(BURST, BURST_BYTES // trial.size))
        self._unanswered: dict[int, float] = {}
        self._latencies: list[float] = []
        self._sent, self._may_send_up_to = 0, min(self._window, count)
        self._has_turn_booked = False
        self._start = self._last_news = time.perf_counter()
        self._seconds = 0.0

    def time(self) -> Timing:
        self._connection.channel(on_open_callback=self._choose_mode)
        self._watch()
        self._connection.ioloop.start()
        self._connection.ioloop.remove_timeout(self._next_watch)
        if not self._seconds:
            raise LabError(NO_ANSWER)
        return self._seconds, self._latencies

    def _watch(self) -> None:
        if time.perf_counter() - self._last_news > PATIENCE:
            self._connection.abort()
        self._next_watch = self._connection.ioloop.call_later(1, self._watch)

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
        if self._last_news - self._start > self._limit:
            self.count = self._may_send_up_to = self._sent
        if self._trial.strategy == "transaction":
            self._channel.tx_commit(lambda _frame: self._cross_off([self._sent]))
        elif self._sent < self._may_send_up_to:
            self._book_turn()
        elif self._trial.strategy == "no confirms":
            self._wait_for_the_queue()

    def _book_turn(self) -> None:
        def take_turn() -> None:
            self._has_turn_booked = False
            if not self._seconds:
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
        if answered == self.count:
            self._finish()
        elif self._trial.strategy == "asynchronous" or answered == self._may_send_up_to:
            self._may_send_up_to = min(answered + self._window, self.count)
            self._book_turn()

    def _wait_for_the_queue(self, frame: Any = None) -> None:
        """With no confirms, stopping at the last publish would time a buffer in this process."""
        if frame and frame.method.message_count >= self.count:
            self._finish()
        else:
            self._channel.queue_declare(QUEUE, passive=True, callback=self._wait_for_the_queue)

    def _finish(self) -> None:
        self._seconds = time.perf_counter() - self._start
        self._channel.close()
        self._connection.ioloop.stop()


class Route:
    """One connection for all the runs to an address. Over a slow link, a login outlasts a run."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._connection: Any = None

    def time(self, trial: Trial, count: int, limit: float = math.inf) -> tuple[int, Timing]:
        """Sends no more after `limit` seconds. Returns how many were sent, and their timing."""
        if trial.strategy == "ConfirmedPublisher":
            timing = _confirmed_publisher(self._address, trial, count, limit)
            return len(timing[1]), timing
        run = _Run(self._connection or self._connect(), trial, count, limit)
        timing = run.time()
        return run.count, timing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: object, _traceback: object) -> None:
        if connection := self._connection:
            if not connection.is_closed:
                connection.abort() if error else connection.close()
                connection.ioloop.call_later(PATIENCE, connection.abort)
                connection.ioloop.start()
            connection.ioloop.close()

    def _connect(self) -> Any:
        def stop(connection: Any, *_: object) -> None:
            connection.ioloop.stop()

        parameters = pika.URLParameters(self._address.url)
        parameters.heartbeat = 0  # Its loop stands still between runs.
        self._connection = Connection(parameters, stop, stop, stop)
        self._connection.ioloop.start()
        if not self._connection.is_open:
            raise LabError(NO_ANSWER)
        return self._connection


def by_strategy(address: Address, trial: Trial, count: int) -> Timing:
    """One run, on a connection of its own."""
    with Route(address) as route:
        return route.time(trial, count)[1]


def _confirmed_publisher(address: Address, trial: Trial, count: int, limit: float) -> Timing:
    message = trial.message()
    sent: dict[str, float] = {}
    answered: dict[str, float] = {}

    def note(_outcome: str, message_id: str) -> None:
        answered[message_id] = time.perf_counter()

    with ConfirmedPublisher(address.url, window=trial.window, on_outcome=note) as publisher:
        start = time.perf_counter()
        for _ in range(count):
            message_id = publisher.publish(*message)
            now = sent[message_id] = time.perf_counter()
            if now - start > limit:
                break
        for failure in publisher.flush().failures:
            raise LabError(f"A message was {failure.outcome}: {failure.reason}")
        seconds = time.perf_counter() - start
    return seconds, [max(answered[message_id] - at, 0) for message_id, at in sent.items()]
