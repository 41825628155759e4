"""How a copy of a message carries its history, in headers, and how that is read back."""

import secrets
from dataclasses import dataclass
from typing import Any

import pika

from .logs import LOGGER
from .outgoing import Outgoing, check_properties

ATTEMPT = "attempt"
PARKED_BECAUSE = "parked-because"
ORIGINAL = "original-"
EXCHANGE, ROUTING_KEY = f"{ORIGINAL}exchange", f"{ORIGINAL}routing-key"
MESSAGE_ID = f"{ORIGINAL}message-id"
COUNTS = {"x-delivery-count", "x-acquired-count"}
NOTES = {ATTEMPT, PARKED_BECAUSE, EXCHANGE, ROUTING_KEY, MESSAGE_ID, *COUNTS}
# The broker would route a copy by CC, and drop one whose deaths look like a loop. So in a copy
# these travel under other names.
DEATHS = {
    "x-death",
    *(
        f"x-{nth}-death-{what}"
        for nth in ("first", "last")
        for what in ("exchange", "queue", "reason")
    ),
}
DISGUISED = {name: f"{ORIGINAL}{name}" for name in ("CC", "BCC", *DEATHS)}
UNDISGUISED = {disguise: name for name, disguise in DISGUISED.items()}


@dataclass(slots=True)
class Origin:
    """A message's route, ID and headers as they were first published."""

    exchange: str
    routing_key: str
    message_id: str | bytes | None
    headers: dict[Any, Any]


def usable_id(message_id: object) -> str:
    """pika gives an ID that is not UTF-8 as bytes, which counts as none."""
    return message_id if type(message_id) is str else ""


def origin_of(exchange: str, routing_key: str, message_id: Any, headers: dict[Any, Any]) -> Origin:
    """From those with which it has arrived this time."""
    kept = {name: value for name, value in headers.items() if name not in NOTES}
    if EXCHANGE not in headers or ROUTING_KEY not in headers:
        return Origin(exchange, routing_key, message_id, kept)
    restored = {UNDISGUISED.get(name, name): kept[name] for name in kept if name not in DEATHS}
    return Origin(
        headers[EXCHANGE], headers[ROUTING_KEY], headers.get(MESSAGE_ID, message_id), restored
    )


def copy_for(
    queue: str,
    body: bytes,
    fields: dict[str, Any],
    origin: Origin,
    notes: dict[str, Any],
) -> Outgoing:
    """A persistent copy for `queue` alone. `fields` are its properties, and `notes` headers."""
    notes = {EXCHANGE: origin.exchange, ROUTING_KEY: origin.routing_key, **notes}
    if not (message_id := usable_id(origin.message_id)):
        # Only so that a return can be matched to it. No handler sees this one.
        message_id, notes[MESSAGE_ID] = secrets.token_hex(8), origin.message_id
    headers = {DISGUISED.get(name, name): value for name, value in origin.headers.items()} | notes
    # The sender's expiry would delete a parked copy, and its user ID would get the copy refused.
    fields = {**fields, "headers": headers, "delivery_mode": 2, "expiration": None, "user_id": None}
    copy = pika.BasicProperties(**fields)
    try:
        header_bytes = check_properties(copy)
    except ValueError as error:
        LOGGER.warning("The copy of %r goes without its sender's headers. %s", message_id, error)
        copy.headers, header_bytes = notes, 0
    return Outgoing(message_id, "", queue, body, copy, header_bytes)
