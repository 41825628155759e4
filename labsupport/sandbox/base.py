"""What a lab needs of its vhost, and the one connection through which it looks inside."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pika

from labsupport.broker import handshake
from labsupport.broker.address import Address
from labsupport.broker.discovery import Broker
from labsupport.errors import LabError

OWN_PREFIX = "rabbitlab."
"""Starts the name of a queue or an exchange that is the lab's, and that a lesson never sees."""
Facts = dict[str, Any]
"""What the management API says of one queue, exchange, binding or policy."""


class Sandbox(ABC):
    """Only `reset` and `release` destroy anything."""

    def __init__(self, broker: Broker, address: Address) -> None:
        self.broker, self.api, self.address = broker, broker.api, address
        self._in_use = threading.RLock()
        self._connection: pika.Connection | None = None
        self._channel: Any = None

    @abstractmethod
    def claim(self) -> None:
        """Make sure that the vhost is there for this lesson, with whatever it holds."""

    @abstractmethod
    def reset(self) -> None:
        """Claim it, empty."""

    @abstractmethod
    def release(self) -> None:
        """Remove what the lesson put on the broker."""

    @abstractmethod
    def policies(self) -> dict[str, Facts]: ...

    @abstractmethod
    def set_policy(self, name: str, policy: Facts) -> None: ...

    def raise_if_capped(self) -> None:  # noqa: B027 - most sandboxes have no caps
        """Raise if a limit that the lesson did not set may be costing it messages."""

    def wake(self) -> None:  # noqa: B027 - most sandboxes are the lesson's alone
        """A cell begins, which may use the vhost without telling the lab."""

    def rest(self) -> None:
        """The lesson is between cells, perhaps for hours."""
        self.hang_up()

    def listing(self, kind: str, *, fresh: bool = True, columns: str = "") -> list[Facts]:
        """The lesson's own queues, exchanges, bindings or consumers."""
        found = self.api.get(kind, self.address.vhost, fresh=fresh, columns=columns)
        if found is None:
            raise LabError("This lesson's vhost has been deleted. Run its first cell again.")
        names = (each.get("name") or each.get("destination", "") for each in found)
        return [e for e, name in zip(found, names, strict=True) if not name.startswith(OWN_PREFIX)]

    @contextlib.contextmanager
    def channel(self) -> Iterator[Any]:
        """The lab's own channel, for one thread at a time. It is opened again when need be."""
        with self._in_use:
            if not (self._connection and self._connection.is_open):
                self._connection = handshake.connect(self.address, "labsupport")
                self._channel = None
            # Put back only after a clean use: an unanswered call would hold up every later one.
            channel, self._channel = self._channel, None
            if not (channel and channel.is_open):
                channel = self._connection.channel()
            yield channel
            self._channel = channel

    def hang_up(self) -> None:
        with self._in_use:
            connection, self._connection = self._connection, None
            if connection:
                handshake.close_at_once(connection)
