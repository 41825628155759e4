"""A publisher that accounts for every message."""

import copy
import itertools
import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, Self

import pika
from pika.adapters.select_connection import IOLoop

from .confirms import Batch, Failure, Outcome, Outgoing, Report, report_on
from .sender import Sender

LOGGER = logging.getLogger(__name__)
PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
FOR_EVER = 1e6  # Seconds. Timers overflow on infinity.
MAX_NAME_BYTES = 255
MAX_PROPERTIES_BYTES = 130_560  # RabbitMQ's usual frame, less room for its header and an ID.


class UnconfirmedError(Exception):
    """The publisher was closed with failures that no `flush` had reported."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        first = self.report.failures[0]
        return (
            f"{len(self.report.failures)} messages were not confirmed. The first was "
            f"{first.outcome}: {first.reason}. Call flush() and handle the report's failures."
        )


class ConfirmedPublisher:
    """Each message ends as confirmed, returned, nacked or unknown.

    Any thread may publish. A report covers them all, so let one thread flush, or use `on_outcome`.

    urls: one broker, or the nodes of a cluster, which are tried in turn.
    window, window_bytes: `publish` waits while this much has no outcome yet.
    resends: how often a nacked or unknown message is sent again, under the same ID. A resend can
        duplicate a message and change the order, so it is off unless you ask.
    backoff: seconds before the first resend. It doubles each time.
    timeout: the longest that `publish` waits for room, and the default for `flush`.
    on_outcome: called with each message's outcome and ID, on the I/O thread. It must not block.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        *,
        window: int = 4000,
        window_bytes: int = 16 * 1024 * 1024,
        resends: int = 0,
        backoff: float = 0.1,
        timeout: float = 30,
        on_outcome: Callable[[Outcome, str], object] | None = None,
    ) -> None:
        for name, value in ("window", window), ("window_bytes", window_bytes), ("timeout", timeout):
            if not value > 0:
                raise ValueError(f"{name} must be more than zero, not {value}.")
        if not (resends >= 0 and backoff >= 0):
            raise ValueError("resends and backoff cannot be negative.")
        self._window, self._window_bytes = window, window_bytes
        self._timeout, self._on_outcome = min(timeout, FOR_EVER), on_outcome
        self._lock = threading.Lock()
        self._progress = threading.Condition(self._lock)
        self._unsettled = self._unsettled_bytes = 0
        self._batches = [Batch()]
        self._flushing = threading.Lock()
        self._missed_failures: set[int] = set()
        self._closed = False
        self._ids = map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count(1))
        self._route: tuple[str, str] | None = None
        self._template: tuple[dict[str, Any], pika.BasicProperties] = ({}, PERSISTENT)
        self._ioloop: Any = IOLoop()
        self._sender = Sender(urls, self._ioloop, self._timeout, resends, backoff, self._settle)
        self._thread = threading.Thread(target=self._run, name="confirmed-publisher", daemon=True)
        self._ioloop.add_callback_threadsafe(self._sender.line.connect)
        self._thread.start()
        try:
            self._await_first_channel()
        except BaseException:
            self.close()
            raise

    def publish(
        self,
        exchange: str,
        routing_key: str,
        body: bytes | str,
        properties: pika.BasicProperties | None = None,
    ) -> str:
        """Queue a message and return its ID. It is persistent unless `properties` says otherwise.

        If this raises, the message was not taken and has no outcome.
        """
        if type(body) is not bytes:
            body = body.encode() if isinstance(body, str) else bytes(memoryview(body))
        if (exchange, routing_key) != self._route:
            _check_name("exchange", exchange)
            _check_name("routing_key", routing_key)
            self._route = (exchange, routing_key)
        message_id, template = self._snapshot(properties or PERSISTENT)
        with self._lock:
            if self._unsettled >= self._window or self._unsettled_bytes >= self._window_bytes:
                self._wait_for_room()
            if self._closed:
                raise RuntimeError("This publisher is closed. Make a new one.")
            message_id = message_id or next(self._ids)
            batch = self._batches[-1]
            message = Outgoing(message_id, exchange, routing_key, body, template, batch)
            self._sender.queue.append(message)
            batch.threads.add(threading.get_ident())
            batch.unsettled += 1
            self._unsettled += 1
            self._unsettled_bytes += len(body)
            if not self._sender.awake:
                self._sender.wake()
        return message_id

    def flush(self, timeout: float | None = None) -> Report:
        """Wait for the messages taken so far, and report on those since the last flush.

        What has no answer after `timeout` seconds is unknown.
        """
        self._refuse_io_thread()
        with self._flushing:
            if threading.get_ident() in self._missed_failures:
                self._missed_failures.remove(threading.get_ident())
                raise RuntimeError(
                    "Another thread's flush was told of failures that may be this thread's. "
                    "Give each thread that flushes a publisher of its own."
                )
            return self._collect(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flush and disconnect. Raises UnconfirmedError rather than drop a failure in silence."""
        self._refuse_io_thread()
        with self._lock:
            self._closed = True
            self._progress.notify_all()
        with self._flushing:
            try:
                report = self._collect(timeout)
            finally:
                if self._thread.is_alive():
                    self._ioloop.add_callback_threadsafe(self._sender.line.close)
                    self._thread.join()
                    self._ioloop.close()
        if report.failures:
            raise UnconfirmedError(report)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            # An interrupt or a timeout has waited enough.
            self.close(0 if isinstance(error, KeyboardInterrupt | TimeoutError) else None)
        except UnconfirmedError as unconfirmed:
            if error is None:
                raise
            error.add_note(str(unconfirmed))

    def _refuse_io_thread(self) -> None:
        if threading.current_thread() is self._thread:
            raise RuntimeError("on_outcome cannot flush or close: it would wait for itself.")

    def _collect(self, timeout: float | None) -> Report:
        timeout = self._timeout if timeout is None else min(timeout, FOR_EVER)

        def settled() -> bool:
            return not any(batch.unsettled for batch in batches)

        def give_up() -> None:
            if not settled():
                self._sender.give_up(f"after {timeout:g} s, {self._sender.why_waiting()}")

        with self._lock:
            # They stay on the list until they are reported, in case this wait is interrupted.
            batches = self._batches.copy()
            self._batches.append(Batch())
            if not self._progress.wait_for(settled, timeout):
                self._ioloop.add_callback_threadsafe(give_up)
                self._progress.wait_for(settled)
            del self._batches[:-1]
        for batch in batches:
            if batch.failures:
                self._missed_failures |= batch.threads - {threading.get_ident()}
        return report_on(batches)

    def _run(self) -> None:
        try:
            self._ioloop.start()
        finally:
            # Even if the loop crashed, nobody may be left waiting.
            with self._lock:
                self._closed = True
            self._sender.give_up("the publisher has stopped")

    def _await_first_channel(self) -> None:
        """A wrong URL should fail now, and not turn into an endless series of reconnections."""
        sender = self._sender
        deadline = time.monotonic() + 6 * sender.line.node_count
        while not sender.channel:
            if sender.losses >= sender.line.node_count or time.monotonic() > deadline:
                reason = sender.last_loss or "no answer"
                raise ConnectionError(
                    f"Could not connect: {reason}. Check that the broker is running, and the "
                    "URL's host, port, login and vhost."
                )
            time.sleep(0.001)

    def _snapshot(self, properties: pika.BasicProperties) -> tuple[str, pika.BasicProperties]:
        """The caller's own ID, and a checked copy that its later changes cannot reach."""
        fields, template = self._template
        # Headers are never compared, since 1, 1.0 and True are equal here and not on the wire.
        if vars(properties) == fields and properties.headers is None:
            return "", template
        message_id: Any = "" if properties.message_id is None else properties.message_id
        _check_name("message_id", message_id)
        current = {**vars(properties), "message_id": None}
        if current != fields or properties.headers is not None:
            template = pika.BasicProperties(**current)
            template.headers = copy.deepcopy(template.headers)
            if template.delivery_mode is None:
                template.delivery_mode = PERSISTENT.delivery_mode
            try:
                size = sum(map(len, template.encode()))
            except Exception as error:
                raise ValueError(f"These properties cannot be sent: {error!r}") from error
            if size > MAX_PROPERTIES_BYTES:
                raise ValueError(f"Properties must fit in one frame, and these take {size} bytes.")
            self._template = (current, template)
        return message_id, template

    def _wait_for_room(self) -> None:
        def has_room() -> bool:
            return self._unsettled < self._window and self._unsettled_bytes < self._window_bytes

        if threading.current_thread() is self._thread:
            return  # Only this thread can make room.
        if not self._progress.wait_for(lambda: has_room() or self._closed, self._timeout):
            raise TimeoutError(
                f"This message was not sent. The window has been full for {self._timeout:g} s: "
                f"{self._sender.why_waiting()}. flush() reports on the earlier ones."
            )

    def _settle(self, messages: list[Outgoing], outcome: Outcome, reason: str) -> None:
        size = 0
        for message in messages:
            batch, ending = message.batch, outcome
            if outcome == "confirmed":
                batch.confirmed += 1
            else:
                batch.failures.append(_failure(message, outcome, reason))
                ending = batch.failures[-1].outcome
            batch.resends += message.resends
            size += len(message.body)
            if self._on_outcome:
                try:
                    self._on_outcome(ending, message.id)
                except Exception:
                    LOGGER.exception("on_outcome raised")
        with self._lock:
            for message in messages:
                message.batch.unsettled -= 1
            self._unsettled -= len(messages)
            self._unsettled_bytes -= size
            self._progress.notify_all()


def _check_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a str, not {type(name).__name__}.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"{what} is too long: AMQP allows {MAX_NAME_BYTES} bytes.")


def _failure(message: Outgoing, outcome: Outcome, reason: str) -> Failure:
    properties = copy.copy(message.properties)
    properties.message_id = message.id
    # A refusal of the last attempt says nothing about an earlier one that went unanswered.
    outcome = "unknown" if message.maybe_stored else outcome
    return Failure(
        message.id, outcome, reason, message.exchange, message.routing_key, message.body, properties
    )
