"""The queues behind delayed retries, and the way back out of the parking lot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pika

from .publisher import ConfirmedPublisher
from .reconnecting import parameters_of

ATTEMPT = "attempt"
PARKED_BECAUSE = "parked-because"
NO_ID = "no message ID"
# The broker's notes on the original's history, and headers that would route the copy elsewhere.
NOT_COPIED = ("x-death", "x-first-death-", "x-last-death-", "x-delivery-count", "x-acquired-count")
ROUTING_HEADERS = ("CC", "BCC")


@dataclass(frozen=True)
class RetryQueues:
    """A work queue, a waiting queue for each delay (in seconds), and a parking lot."""

    name: str
    delays: Sequence[float] = (1, 5, 25)
    delivery_limit: int = 20
    """Bounds the deliveries of a message that kills its consumer, and so is never counted."""

    def __post_init__(self) -> None:
        if not all(delay >= 0.001 for delay in self.delays):
            raise ValueError(f"Each delay must be at least 0.001 seconds: {self.delays}")

    @property
    def parked(self) -> str:
        return f"{self.name}.parked"

    def waiting(self, delay: float) -> str:
        return f"{self.name}.wait-{round(delay * 1000)}ms"

    def arguments(self) -> dict[str, dict[str, Any]]:
        """Each queue's name and arguments."""

        def dead_letters_to(target: str) -> dict[str, Any]:
            return {
                "x-queue-type": "quorum",
                "x-dead-letter-exchange": "",
                "x-dead-letter-routing-key": target,
                # Keep the message until the target has confirmed it. This needs reject-publish.
                "x-dead-letter-strategy": "at-least-once",
                "x-overflow": "reject-publish",
            }

        return {
            # No limit here, or looking at a parked message often enough would delete it.
            self.parked: {"x-queue-type": "quorum", "x-delivery-limit": -1},
            self.name: {**dead_letters_to(self.parked), "x-delivery-limit": self.delivery_limit},
            **{
                self.waiting(delay): {
                    **dead_letters_to(self.name),
                    "x-message-ttl": round(delay * 1000),
                }
                for delay in self.delays
            },
        }

    def declare(self, channel: Any) -> None:
        for name, arguments in self.arguments().items():
            channel.queue_declare(name, durable=True, arguments=arguments)


def send_copy(
    publisher: ConfirmedPublisher, queue: str, properties: Any, body: bytes, notes: dict[str, Any]
) -> None:
    """Returns once the copy is confirmed. Only then may the caller ack the original.

    `notes` are headers to set, or to remove if None.
    """
    headers = {
        key: value
        for key, value in (properties.headers or {}).items()
        if not str(key).startswith(NOT_COPIED) and key not in (*ROUTING_HEADERS, *notes)
    }
    headers |= {key: value for key, value in notes.items() if value is not None}
    # The sender's expiry would delete a parked copy, and its user ID would get the copy refused.
    changes = {"headers": headers, "delivery_mode": 2, "expiration": None, "user_id": None}
    if not isinstance(properties.message_id, str):
        changes["message_id"] = None
    copy = pika.BasicProperties(**vars(properties) | changes)
    try:
        publisher.publish("", queue, body, copy)
    except ValueError:  # The sender's headers leave no room for the notes, or cannot be encoded.
        copy.headers = {key: headers[key] for key in notes if key in headers}
        publisher.publish("", queue, body, copy)
    for failure in publisher.flush().failures:
        if failure.outcome == "returned":
            raise LookupError(f"There is no queue {queue!r}. Call RetryQueues.declare first.")
        raise ConnectionError(f"The copy for {queue!r} was {failure.outcome}: {failure.reason}")


def replay(
    url: str, queues: RetryQueues, repair: Callable[[bytes], bytes | None] = lambda body: body
) -> int:
    """Move what is parked now back to the work queue, with fresh attempts. Returns how many.

    `repair` gives the body to send, or None to leave that message parked. One that came with no ID
    always stays: under the ID that its copy was given, a duplicate would pass for a new message.
    """
    moved = 0
    with pika.Connection(parameters_of(url)) as connection, ConfirmedPublisher(url) as sender:
        channel: Any = connection.channel()
        for _ in range(channel.queue_declare(queues.parked, passive=True).method.message_count):
            method, properties, body = channel.basic_get(queues.parked)
            if method is None:
                break
            had_id = (properties.headers or {}).get(PARKED_BECAUSE) != NO_ID
            if had_id and (repaired := repair(body)) is not None:
                notes = dict.fromkeys((ATTEMPT, PARKED_BECAUSE))
                send_copy(sender, queues.name, properties, repaired, notes)
                channel.basic_ack(method.delivery_tag)
                moved += 1
    return moved
