"""What a vhost holds right now: exact queue counts, exchanges, bindings and messages."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pika
from pika.exceptions import AMQPError

from labsupport import background
from labsupport.broker import handshake
from labsupport.broker.address import Address
from labsupport.broker.discovery import Broker
from labsupport.broker.sandbox import TURN_MARKER
from labsupport.errors import LabError
from labsupport.waiting import poll

Report = dict[str, Any]


class NoSuchQueueError(LabError):
    """The queue has not been declared."""


@dataclass(frozen=True)
class Counts:
    ready: int
    """Waiting in the queue."""
    unacked: int
    """Delivered to a consumer, and not yet acknowledged."""
    consumers: int

    @property
    def total(self) -> int:
        return self.ready + self.unacked


class Message(NamedTuple):
    method: Any
    properties: Any
    body: bytes


@dataclass(frozen=True)
class Inventory:
    broker: Broker
    address: Address
    connections: Sequence[pika.Connection]
    """The lesson's own. Only the connection that owns an exclusive queue may ask about it."""

    def counts(self, queue: str, *, exact_unacked: bool = True) -> Counts:
        """A quorum queue reports Unacked once a tick, so an exact figure takes that long."""
        report = self._report(queue)
        if report["type"] == "quorum" and exact_unacked:
            self._wait_for_tick()
            report = self._report(queue)
        return self._counts(report)

    def queues(self) -> list[tuple[Report, Counts]]:
        listed = self.listing("queues")
        if any(queue["type"] == "quorum" for queue in listed):
            self._wait_for_tick()
        reports = [self._report(queue["name"]) for queue in listed]
        return [(report, self._counts(report)) for report in reports]

    def listing(self, kind: str) -> list[Report]:
        found = self.broker.api.get(kind, self.address.vhost) or []
        return [each for each in found if not each.get("name", "").startswith(TURN_MARKER)]

    def take_all(self, queue: str) -> list[Message]:
        report = self._report(queue)
        messages: list[Message] = []

        def keep(channel: Any, method: Any, properties: Any, body: bytes) -> None:
            channel.basic_ack(method.delivery_tag)
            messages.append(Message(method, properties, body))

        with self._channel_to(report) as (channel, declared):
            if not channel:
                raise LabError(f"The queue {queue!r} is exclusive to a connection outside the lab.")

            def is_empty() -> bool:
                return not channel.queue_declare(queue, passive=True).method.message_count

            # An auto-delete queue would go with this consumer.
            if declared.message_count > 200 and not (report["auto_delete"] or report["exclusive"]):
                with handshake.connect(self.address) as connection:
                    bulk = connection.channel()
                    bulk.basic_qos(prefetch_count=500)
                    bulk.basic_consume(queue, keep)
                    poll(is_empty, 120, lambda: f"{queue!r} keeps filling up.")
                    # Closing cancels the consumer, and a busy quorum queue loses acks that come
                    # after that. Fewer arrive only if some expired or went to another consumer.
                    with contextlib.suppress(TimeoutError):
                        poll(lambda: len(messages) >= declared.message_count, 3, str)
            # Unlike a count, a get waits its turn behind the messages still on their way in.
            while (message := Message(*channel.basic_get(queue, auto_ack=True))).method:
                messages.append(message)
        return messages

    def _wait_for_tick(self) -> None:
        time.sleep(self.broker.quorum_tick + 0.15)

    def _report(self, queue: str) -> Report:
        def fetch() -> Report | None:
            report: Report | None = self.broker.api.get("queues", self.address.vhost, queue)
            if not (queue and report):
                names = sorted(each["name"] for each in self.listing("queues"))
                raise NoSuchQueueError(
                    f"There is no queue named {queue!r}. This lesson's queues are {names}. "
                    "Check the name, or run the cell that declares it."
                )
            # A new queue has no figures at first.
            return report if "messages_ready" in report or report["type"] == "quorum" else None

        return poll(fetch, 10, lambda: f"The queue {queue!r} gives no counts. Is its node down?")

    def _counts(self, report: Report) -> Counts:
        """The API knows Unacked. A passive declare knows the consumers, and a quorum's Ready."""
        ready, unacked = report.get("messages_ready", 0), report.get("messages_unacknowledged", 0)
        with self._channel_to(report) as (_, live):
            if live:
                ready = live.message_count if report["type"] == "quorum" else ready
                return Counts(ready, unacked, live.consumer_count)
        statistics = self.broker.api.get("queues", self.address.vhost, report["name"], fresh=False)
        return Counts(ready, unacked, (statistics or {}).get("consumers", 0))

    @contextlib.contextmanager
    def _channel_to(self, report: Report) -> Iterator[tuple[Any, Any]]:
        """A channel that may use the queue, and its passive declare. Both None if there is none."""
        name, found = report["name"], (None, None)
        with contextlib.ExitStack() as stack:
            channels: Iterable[Any] = (each.channel() for each in self.connections if each.is_open)
            if not report["exclusive"]:
                channels = [stack.enter_context(handshake.brief_channel(self.address))]
            with background.ignoring(f"queue '{name}'", (404, 405)):
                for channel in channels:
                    with contextlib.suppress(AMQPError):
                        found = channel, channel.queue_declare(name, passive=True).method
                        if report["exclusive"]:
                            stack.callback(channel.abort)
                        break
            yield found
