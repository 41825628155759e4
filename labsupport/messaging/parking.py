"""The way back out of the parking lot."""

from collections import Counter
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from pika import spec

from .connection import UnreadableProperties
from .copies import DEATHS, PARKED_BECAUSE, Origin, copy_for, origin_of
from .delivery import NO_ID
from .io_thread import IOThread
from .logs import LOGGER
from .outgoing import Outgoing, as_bytes
from .reconnecting import ReconnectingChannel
from .retries import RetryQueues, missing_queue, missing_queue_in
from .sender import Limits, Sender
from .urls import read_urls

PATIENCE = 30
UNREADABLE = f"{UnreadableProperties.REASON}. Take it out with Get messages in the management UI"
WITHOUT_ID = f"{NO_ID}. Give the consumer an id_of, and replay with without_id=True"


def replay(
    url: str | Sequence[str],
    queues: RetryQueues,
    repair: Callable[[bytes], bytes | None] = lambda body: body,
    *,
    without_id: bool = False,
) -> int:
    """Move what is parked now back to the work queue, with fresh attempts. Returns how many.

    `repair` gives the body to send, or None to leave that message parked. Those that were parked
    for having no ID stay, unless `without_id` says that the consumer now has an `id_of`. Each is
    acked only once its copy is confirmed, so after any error the rest are still parked.
    """
    moved, left_because = 0, Counter[str]()
    lot = _ParkingLot(url, queues.parked)
    try:
        for _ in range(lot.count()):
            if not (message := lot.get()):
                break
            method, properties, body = message
            if isinstance(properties, UnreadableProperties):
                left_because[UNREADABLE] += 1
                continue
            fields, headers = vars(properties), properties.headers or {}
            origin = _origin(queues.name, properties.message_id, headers)
            if lacks_id := headers.get(PARKED_BECAUSE) == NO_ID and not without_id:
                left_because[WITHOUT_ID] += 1
            if lacks_id or (repaired := repair(body)) is None:
                # To the back as a copy: a requeue would count toward a policy's delivery limit.
                notes = {key: headers[key] for key in (PARKED_BECAUSE, *DEATHS) if key in headers}
                copy = copy_for(queues.parked, body, fields, origin, notes)
            else:
                copy = copy_for(queues.name, as_bytes(repaired), fields, origin, {})
            lot.move(method.delivery_tag, copy)
            moved += copy.routing_key == queues.name
    except Exception as error:
        error.add_note(f"{moved} messages had been replayed. The rest are still parked.")
        raise
    finally:
        lot.close()
    for reason, count in left_because.items():
        LOGGER.warning("%d left in %s: %s.", count, queues.parked, reason)
    return moved


def _origin(queue: str, message_id: Any, headers: dict[Any, Any]) -> Origin:
    """Of a message that the broker parked before it was ever copied, only x-death has the route."""
    exchange, key, deaths = "", queue, headers.get("x-death")
    for death in deaths if isinstance(deaths, list) else ():
        match death:
            case {"queue": where, "exchange": via, "routing-keys": [first, *_]} if where == queue:
                exchange, key = via, first
    if headers.get(PARKED_BECAUSE) == NO_ID:
        message_id = None  # Format 1 made one up, and did not say so.
    return origin_of(
        exchange, key, message_id, {name: headers[name] for name in headers if name not in DEATHS}
    )


class _ParkingLot:
    """Calls that wait for the I/O thread. What is got and not moved goes back at `close`."""

    def __init__(self, urls: str | Sequence[str], name: str) -> None:
        nodes, self._name = read_urls(urls), name
        self._replies: SimpleQueue[Any] = SimpleQueue()
        self._io = IOThread("replay")
        self._line = ReconnectingChannel(self._io, nodes, "replay", self._set_up, self._lose)
        self._sender = Sender(self._io, nodes, "replay's publisher", Limits())
        self._channel: Any = None
        self._io.start(on_end=self._sender.end)

    def count(self) -> int:
        self._line.require_first()
        frame = self._ask(
            lambda: self._channel.queue_declare(
                self._name, passive=True, callback=self._replies.put
            )
        )
        return int(frame.method.message_count)

    def get(self) -> Any:
        def got(_channel: Any, *message: Any) -> None:
            self._replies.put(message)

        return self._ask(lambda: self._channel.basic_get(self._name, got))

    def move(self, tag: int, copy: Outgoing) -> None:
        """Send the copy, and ack the original if that is confirmed."""

        def acknowledge(_copy: Outgoing) -> None:
            if copy.outcome == "confirmed" and self._channel.is_open:
                self._channel.basic_ack(tag)
            self._replies.put(None)

        copy.on_done = acknowledge
        self._ask(lambda: self._sender.take(copy))
        if copy.outcome == "returned":
            raise missing_queue(copy.routing_key)
        is_full = copy.outcome == "nacked" and copy.routing_key == self._name  # Then it just stays.
        if copy.outcome != "confirmed" and not is_full:
            raise ConnectionError(
                f"The copy for {copy.routing_key!r} was {copy.outcome}: {copy.reason}."
            )

    def close(self) -> None:
        self._io.close()

    def _ask(self, request: Callable[[], object]) -> Any:
        self._io.call(lambda: self._channel.is_open and request())
        try:
            reply = self._replies.get(timeout=PATIENCE)
        except Empty:
            why = self._sender.why_waiting()
            raise ConnectionError(f"After {PATIENCE} s, {why}.") from None
        if isinstance(reply, BaseException):
            raise missing_queue_in(reply) or ConnectionError(f"The replay was cut off: {reply!r}")
        return reply

    def _set_up(self, channel: Any) -> None:
        """Only the first channel is used, since a delivery tag means nothing on another."""
        self._channel = self._channel or channel
        channel.add_callback(lambda _frame: self._replies.put(None), [spec.Basic.GetEmpty], False)
        self._line.mark_ready(channel)

    def _lose(self, reason: BaseException) -> None:
        if self._channel:
            self._replies.put(reason)
