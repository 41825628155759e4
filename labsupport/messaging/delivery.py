"""What a handler is given, and why a message may never get that far."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import pika

from .outgoing import check_name

NO_ID = "no message ID"
_parse = json.JSONDecoder(parse_constant=int).decode  # int refuses NaN and Infinity.


class PermanentError(Exception):
    """Raise this from a handler when trying again cannot help. The message is parked at once."""


@dataclass(slots=True)
class Delivery:
    """`body`, `headers`, `exchange` and `routing_key` are as first published, on every attempt."""

    id: str
    data: Any
    attempt: int
    redelivered: bool
    body: bytes = field(default=b"", repr=False)
    headers: dict[Any, Any] = field(default_factory=dict, repr=False)
    exchange: str = ""
    routing_key: str = ""
    properties: pika.BasicProperties = field(default_factory=pika.BasicProperties, repr=False)


Decode = Callable[[bytes], Any]
IdOf = Callable[[Delivery], object]


def json_object(body: bytes) -> dict[str, Any]:
    """The default decoding."""
    try:
        data = _parse(body.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise PermanentError("body is not UTF-8") from None
    except (ValueError, RecursionError):
        raise PermanentError("body is not JSON" if body.strip() else "empty body") from None
    if not isinstance(data, dict):
        raise PermanentError("body is not a JSON object")
    return data


@dataclass(frozen=True)
class Reader:
    decode: Decode = json_object
    id_of: IdOf | None = None
    required: Sequence[str] = ()

    def complete(self, delivery: Delivery) -> None:
        """Fill in `data` and `id`. Raises PermanentError if no handler could use the message."""
        if not (delivery.id or self.id_of):
            raise PermanentError(NO_ID)
        try:
            data = delivery.data = self.decode(delivery.body)
        except PermanentError:
            raise
        except Exception as error:
            raise PermanentError(f"body cannot be decoded: {describe(error)}") from error
        if self.id_of:
            delivery.id = _own_id(self.id_of, delivery)
        if self.required and (missing := [name for name in self.required if _lacks(data, name)]):
            raise PermanentError(f"missing field: {', '.join(missing)}")


def describe(error: BaseException, how: Callable[[object], str] = repr) -> str:
    """Short and valid UTF-8, so that it fits in a header, whatever the exception holds or does."""
    try:
        return how(error)[:500].encode(errors="backslashreplace").decode()
    except Exception:
        return type(error).__name__


def _own_id(id_of: IdOf, delivery: Delivery) -> str:
    try:
        found = id_of(delivery)
        # Anything else, such as None or a dict, would make different messages look like one.
        if isinstance(found, bool) or not isinstance(found, str | int | UUID) or found == "":
            raise TypeError(f"it gave {found!r:.60}, and an ID is some text, an int or a UUID")
        check_name("The ID", str(found))
    except Exception as error:
        raise PermanentError(f"id_of failed: {describe(error)}") from error
    return str(found)


def _lacks(data: Any, name: str) -> bool:
    return name not in data if isinstance(data, Mapping) else not hasattr(data, name)
