"""A message on its way out, and the checks that keep a bad one from harming the others."""

import copy
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import pika

Outcome = Literal["confirmed", "returned", "nacked", "unknown"]
DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"
MAX_NAME_BYTES = 255
MAX_PROPERTIES_BYTES = 130_560  # RabbitMQ's usual frame, less room for its header and an ID.
MAX_EXPIRATION_MS = 315_360_000_000  # RabbitMQ's limit: ten years.


@dataclass(slots=True, eq=False)
class Outgoing:
    """Once it is handed to the sender, only the I/O thread changes it, but for its deadline."""

    id: str
    exchange: str
    routing_key: str
    body: bytes
    properties: pika.BasicProperties
    """Shared between messages that differ only in their ID, which is filled in at sending."""
    header_bytes: int = 0
    deadline: float = math.inf
    timeout: float = math.inf
    thread: int | None = None
    """Whose `flush` will report the outcome. None if `on_done` takes it."""
    on_done: "Callable[[Outgoing], object] | None" = None
    outcome: Outcome | None = None
    reason: str = ""
    is_done: bool = False
    """It has its outcome, and that has been told."""
    attempts: int = 0
    refusals: int = 0
    """Attempts that the broker turned away before routing, so that no queue can have them."""
    last_failure: tuple[Outcome, str] | None = None
    returned: str = ""
    maybe_stored: bool = False
    is_suspect: bool = False

    @property
    def was_sent(self) -> bool:
        return self.attempts > self.refusals

    def allow(self, timeout: float) -> None:
        self.timeout, self.deadline = timeout, time.monotonic() + timeout


def as_bytes(body: Any) -> bytes:
    if isinstance(body, str):
        return body.encode()
    try:
        return bytes(memoryview(body))
    except TypeError:
        raise TypeError(
            f"body must be bytes or a str, not {type(body).__name__}. Use json.dumps(body)."
        ) from None


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a str, not {type(name).__name__}.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"{what} is too long: AMQP allows {MAX_NAME_BYTES} bytes.")


def snapshot(fields: dict[str, Any]) -> tuple[pika.BasicProperties, int]:
    """Properties that the caller's later changes cannot reach, and the size of their headers."""
    properties = pika.BasicProperties(**fields)
    if properties.delivery_mode is None:
        properties.delivery_mode = pika.DeliveryMode.Persistent.value
    size = check_properties(properties)
    if properties.headers is not None:
        properties.headers = copy_of_headers(properties.headers)
    return properties, size


def check_properties(properties: Any) -> int:
    """Raises ValueError for what would close the channel. Returns the size of the headers."""
    try:
        size = sum(map(len, properties.encode()))
    except Exception as error:
        raise ValueError(f"These properties cannot be sent: {error!r}") from error
    if size > MAX_PROPERTIES_BYTES:
        raise ValueError(f"Properties must fit in one frame, and these take {size} bytes.")
    ttl = properties.expiration
    if ttl is not None and not (ttl.isascii() and ttl.isdigit() and int(ttl) <= MAX_EXPIRATION_MS):
        raise ValueError(f"expiration must be whole milliseconds, as in '60000', not {ttl!r}.")
    if properties.reply_to in (DIRECT_REPLY_TO, DIRECT_REPLY_TO.encode()):
        raise ValueError("Direct reply-to needs the channel that consumes the reply. Name a queue.")
    if not properties.headers:
        return 0
    for name in ("CC", "BCC", b"CC", b"BCC"):
        if not isinstance(properties.headers.get(name, []), list):
            raise ValueError(f"The header {name!r} must be a list of routing keys.")
    return size


def copy_of_headers(headers: dict[Any, Any]) -> dict[Any, Any]:
    return {
        name: copy.deepcopy(value) if isinstance(value, dict | list) else value
        for name, value in headers.items()
    }


def count_outcomes(messages: list[Outgoing]) -> Counter[Any]:
    """How many have each outcome, and how many resends that took."""
    counts: Counter[Any] = Counter([message.outcome for message in messages])
    counts["resends"] = sum([each.attempts - 1 for each in messages if each.attempts > 1])
    return counts
