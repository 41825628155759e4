"""A consumer of JSON messages that retries with backoff, and parks what it cannot handle."""

import inspect
import json
import logging
import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pika
from pika.exceptions import AMQPError, ChannelClosedByBroker

from .publisher import ConfirmedPublisher
from .reconnecting import backoff, rotation
from .retries import ATTEMPT, NO_ID, PARKED_BECAUSE, RetryQueues, send_copy

LOGGER = logging.getLogger(__name__)
LOGGER.addHandler(logging.NullHandler())


class PermanentError(Exception):
    """Raise this from a handler when trying again cannot help. The message is parked at once."""


@dataclass(frozen=True)
class Delivery:
    id: str
    data: dict[str, Any]
    attempt: int
    redelivered: bool


def read(method: Any, properties: Any, body: bytes, required: Sequence[str]) -> Delivery:
    """Raises PermanentError, with the reason, for a message that no handler could use."""
    if not (properties.message_id and isinstance(properties.message_id, str)):
        raise PermanentError(NO_ID)
    attempt = (properties.headers or {}).get(ATTEMPT, 1)
    if isinstance(attempt, bool) or not isinstance(attempt, int) or attempt < 1:
        raise PermanentError(f"garbled attempt header: {attempt!r:.100}")
    if not body.strip():
        raise PermanentError("empty body")
    try:
        data = json.loads(body.decode("utf-8-sig"), parse_constant=int)  # int refuses NaN.
    except UnicodeDecodeError:
        raise PermanentError("body is not UTF-8") from None
    except (ValueError, RecursionError):
        raise PermanentError("body is not JSON") from None
    if not isinstance(data, dict):
        raise PermanentError("body is not a JSON object")
    if missing := [name for name in required if name not in data]:
        raise PermanentError(f"missing field: {', '.join(missing)}")
    return Delivery(properties.message_id, data, int(attempt), method.redelivered)


class RetryingConsumer:
    """Calls `handler` for each message, at least once, so make the handler idempotent.

    If it returns, the message is acked. If it raises, a copy waits out the next delay in `queues`,
    or is parked after the last. The original is acked only once that copy is confirmed.
    Call `run` on a thread of yours, or use `with` to run it on one of its own.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        queues: RetryQueues,
        handler: Callable[[Delivery], object],
        *,
        required: Sequence[str] = (),
        prefetch: int = 20,
    ) -> None:
        if not 1 <= prefetch <= 65_535:
            raise ValueError(f"prefetch must be from 1 to 65535, not {prefetch}.")
        if inspect.iscoroutinefunction(handler):
            raise TypeError("The handler must do its work before it returns, so not `async def`.")
        required = [required] if isinstance(required, str) else required
        self._urls, self._queues, self._handler = urls, queues, handler
        self._required, self._prefetch = required, prefetch
        self._nodes, self._node_count = rotation(urls)
        self._stopping = threading.Event()
        self._has_consumed = False
        self._failures = 0
        self._error: BaseException | None = None

    def run(self) -> None:
        """Consume until `stop`. Reconnects for ever, but raises if it cannot even begin."""
        while not self._stopping.is_set():
            try:
                self._consume()
            except (AMQPError, OSError) as error:
                self._failures += 1
                if not self._has_consumed and self._failures >= self._node_count:
                    raise ConnectionError(
                        f"Could not consume from {self._queues.name!r}: {error!r}. Check the URL, "
                        "that the broker is running, and that the queues are declared."
                    ) from error
                LOGGER.warning("Reconnecting after %r", error)
            self._stopping.wait(backoff(self._failures // self._node_count))

    def stop(self) -> None:
        """Finish the message in hand. The broker requeues those that were prefetched."""
        self._stopping.set()

    def __enter__(self) -> Self:
        def run() -> None:
            try:
                self.run()
            except BaseException as error:
                self._error = error

        self._stopping.clear()
        self._has_consumed, self._failures, self._error = False, 0, None
        self._thread = threading.Thread(target=run, name="retrying-consumer", daemon=True)
        self._thread.start()
        try:
            while self._thread.is_alive() and not self._has_consumed:
                self._thread.join(0.005)
        except KeyboardInterrupt:
            self.stop()
            raise
        if self._error:
            raise self._error
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join()
        if self._error:
            raise self._error

    def _consume(self) -> None:
        """One connection's life. The handler runs here, so a slow one cannot stop heartbeats."""
        inbox: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        with ConfirmedPublisher(self._urls) as publisher, self._connect() as connection:
            channel = connection.channel()
            # One at a time while redeliveries last. If one of them kills this process, it must not
            # drag a whole prefetch of sound messages to the delivery limit with it.
            channel.basic_qos(prefetch_count=1)
            held_back = self._prefetch - 1
            channel.add_on_cancel_callback(lambda _frame: inbox.put(None))
            self._subscribe(channel, lambda *delivery: inbox.put(delivery))
            self._has_consumed = True
            while channel.is_open and not self._stopping.is_set():
                try:
                    delivery = inbox.get(timeout=0.05)
                except queue.Empty:
                    continue
                if delivery is None:
                    raise ChannelClosedByBroker(404, "the broker cancelled this consumer")
                _, method, properties, body = delivery
                if held_back and not method.redelivered:
                    # A consumer's prefetch is fixed, so the rest goes to a second one.
                    channel.basic_qos(prefetch_count=held_back)
                    self._subscribe(channel, lambda *delivery: inbox.put(delivery))
                    held_back = 0
                if replacement := self._attempt(method, properties, body):
                    target, notes = replacement
                    send_copy(publisher, target, properties, body, notes)
                self._acknowledge(channel, method)
                self._failures = 0

    def _subscribe(self, channel: Any, on_delivery: Callable[..., None]) -> None:
        channel.basic_consume(self._queues.name, on_delivery)

    def _acknowledge(self, channel: Any, method: Any) -> None:
        channel.basic_ack(method.delivery_tag)

    def _connect(self) -> pika.Connection:
        try:
            return pika.Connection(next(self._nodes))
        except Exception as error:  # pika's ways of failing to connect share no base class.
            raise ConnectionError(repr(error)) from error

    def _attempt(self, method: Any, properties: Any, body: bytes) -> tuple[str, Any] | None:
        """None on success. Otherwise the queue that gets a copy, and the headers to add."""
        try:
            delivery = read(method, properties, body, self._required)
            if inspect.isawaitable(self._handler(delivery)):
                raise PermanentError("the handler returned an awaitable, and so did no work")
        except PermanentError as error:
            reason = str(error)
        except Exception as error:
            LOGGER.warning("Attempt %d at %s: %r", delivery.attempt, delivery.id, error)
            if delivery.attempt <= len(self._queues.delays):
                delay = self._queues.delays[delivery.attempt - 1]
                return self._queues.waiting(delay), {ATTEMPT: delivery.attempt + 1}
            reason = f"gave up after {delivery.attempt} attempts: {error!r}"
        else:
            return None
        # Headers must fit in one frame, and be valid UTF-8.
        reason = reason[:500].encode(errors="backslashreplace").decode()
        return self._queues.parked, {PARKED_BECAUSE: reason}
