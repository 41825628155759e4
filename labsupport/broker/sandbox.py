"""The vhost that a lesson plays in. The lab deletes or empties only vhosts that it tagged."""

import hashlib
import os
from pathlib import Path
from typing import Any

from labsupport.broker.address import Address
from labsupport.broker.connections import anyone_connected, close_connections
from labsupport.broker.discovery import Broker
from labsupport.broker.handshake import brief_channel
from labsupport.broker.home import installation_id
from labsupport.broker.management import Management
from labsupport.errors import LabError
from labsupport.waiting import poll

LESSON_TAG = "rabbitlab"
SEAT_TAG = "rabbitlab-seat"
TURN_MARKER = "rabbitlab.turn."
ALL_RIGHTS = {"configure": ".*", "write": ".*", "read": ".*"}

# A seat's caps, each well above what any lesson needs.
SEAT_QUEUES = 100
SEAT_CONNECTIONS = 50
SEAT_CHANNELS = 500
SEAT_QUEUE_MESSAGES = 100_000
SEAT_QUEUE_BYTES = 128 * 1024 * 1024
# Whoever may set policies may also lift those caps, through /api/parameters. So a seat may not,
# and comes with the one policy that lesson 11 sets.
SEAT_POLICIES: dict[str, dict[str, Any]] = {
    "legacy-dead-letters": {
        "pattern": "^legacy$",
        "definition": {"dead-letter-exchange": "dead-letters"},
        "apply-to": "queues",
    }
}


class OwnVhost:
    """A vhost for one lesson alone, which takes an administrator's login."""

    def __init__(self, broker: Broker, vhost: str) -> None:
        self.address = broker.address.in_vhost(vhost)
        self._api = broker.api
        self._exists = False

    def ensure(self) -> None:
        if not self._exists:
            self.reset()

    def reset(self) -> None:
        self.release()
        self.keep()

    def keep(self) -> None:
        """Create it if it is missing, and leave what it holds."""
        if not self._is_there():
            create_vhost(self._api, self.address.vhost, LESSON_TAG)
        self._api.put("permissions", self.address.vhost, self.address.user, body=ALL_RIGHTS)
        self._exists = True

    def release(self) -> None:
        self._exists = False
        if self._is_there():
            self._api.delete("vhosts", self.address.vhost)

    def policies(self) -> dict[str, dict[str, Any]]:
        return {each["name"]: each for each in self._api.get("policies", self.address.vhost)}

    def set_policy(self, name: str, policy: dict[str, Any]) -> None:
        self._api.put("policies", self.address.vhost, name, body=policy)

    def _is_there(self) -> bool:
        name = self.address.vhost
        vhost = self._api.get("vhosts", name)
        if vhost and LESSON_TAG not in vhost["tags"]:
            raise LabError(
                f"The broker has a vhost named {name!r} that the lab did not create, so the "
                "lab leaves it alone. Run the lesson from another folder to get another name."
            )
        return bool(vhost)


class SeatVhost:
    """A classroom seat's one vhost. Its lessons take turns, and an exchange marks whose it is."""

    def __init__(self, broker: Broker, lesson_key: str) -> None:
        self.address = broker.address
        self._api = broker.api
        self._marker = ("exchanges", self.address.vhost, TURN_MARKER + lesson_key)

    def ensure(self) -> None:
        if self._has_turn():
            return
        exchanges = self._api.get("exchanges", self.address.vhost)
        if any(exchange["name"].startswith(TURN_MARKER) for exchange in exchanges):
            raise LabError(
                "Another lesson has your seat now. To take it back, which empties that lesson's "
                "queues, run this lesson's first cell again."
            )
        self.reset()

    def reset(self) -> None:
        if not self._has_turn() and anyone_connected(self._api, self.address.vhost):
            raise LabError(
                "Another lesson has connections in your seat, and a seat runs one at a time. "
                "Run lab.close() in that notebook or shut down its kernel, then try again."
            )
        empty_vhost(self._api, self.address)
        self._api.put(*self._marker, body={"type": "fanout", "durable": True, "internal": True})

    def release(self) -> None:
        if self._has_turn():
            empty_vhost(self._api, self.address)

    def policies(self) -> dict[str, dict[str, Any]]:
        return SEAT_POLICIES

    def set_policy(self, name: str, policy: dict[str, Any]) -> None:
        if SEAT_POLICIES.get(name) != policy:
            raise LabError(
                "A classroom seat has lesson 11's policy and cannot set others. Use queue "
                "arguments, or unset RABBITLAB_URL to try this on your own broker."
            )

    def raise_if_capped(self) -> None:
        """A queue at its cap drops messages in silence, which would pass for a lesson's result."""
        vhost = self.address.vhost
        # Only the slower statistics know a queue's size in bytes.
        for queue in self._api.get("queues", vhost) + self._api.get("queues", vhost, fresh=False):
            ready, size = queue.get("messages_ready", 0), queue.get("message_bytes_ready", 0)
            # Within one more message of its average size.
            if ready >= SEAT_QUEUE_MESSAGES or size + size / max(ready, 1) > SEAT_QUEUE_BYTES:
                raise LabError(
                    f"The queue {queue['name']!r} has reached a seat's cap of "
                    f"{SEAT_QUEUE_MESSAGES:,} messages or {SEAT_QUEUE_BYTES >> 20} MiB, and drops "
                    "or refuses what does not fit. Run lab.reset(), and send less."
                )

    def _has_turn(self) -> bool:
        return self._api.get(*self._marker) is not None


def sandbox_for(broker: Broker, lesson: str) -> OwnVhost | SeatVhost:
    # Neither a fresh copy of the notebook nor a test run in its folder may reset an open lesson.
    notebook = (os.environ.get("JPY_SESSION_NAME"), "PYTEST_VERSION" in os.environ)
    owner = (installation_id(), Path.cwd(), lesson, notebook)
    key = f"{lesson}-{hashlib.sha256(repr(owner).encode()).hexdigest()[:8]}"
    if is_administrator(broker):
        return OwnVhost(broker, f"rabbitlab-{key}")
    if is_seat(broker):
        return SeatVhost(broker, key)
    raise LabError(
        f"Too few rights: {broker.address.user!r} cannot create a vhost, and the lab never works "
        "in one that it did not create. Use a login with the administrator tag or a classroom "
        "seat, or unset RABBITLAB_URL to use the lab's own broker."
    )


def lasting_vhost(broker: Broker, purpose: str) -> Address:
    """A vhost that this installation's programs share, and that keeps what it holds."""
    if not is_administrator(broker):
        raise LabError(
            f"Too few rights: {broker.address.user!r} cannot create a vhost for the {purpose}. "
            "Unset RABBITLAB_URL to use the lab's own broker."
        )
    vhost = OwnVhost(broker, f"rabbitlab-{purpose}-{installation_id()[:8]}")
    vhost.keep()
    return vhost.address


def is_administrator(broker: Broker) -> bool:
    return "administrator" in broker.api.get("whoami")["tags"]


def is_seat(broker: Broker) -> bool:
    own = (vhost for vhost in broker.api.get("vhosts") if vhost["name"] == broker.address.vhost)
    return any(SEAT_TAG in vhost["tags"] for vhost in own)


def create_vhost(api: Management, name: str, tags: str) -> None:
    api.put("vhosts", name, body={"tags": tags, "default_queue_type": "classic"})


def empty_vhost(api: Management, address: Address) -> None:
    """Remove all that a learner can create, and keep the vhost's permissions and limits."""
    vhost = address.vhost
    close_connections(api, vhost)
    poll(
        # An exclusive queue cannot be deleted, but goes with its connection.
        lambda: not any(queue["exclusive"] for queue in api.get("queues", vhost)),
        10,
        lambda: f"A program keeps connecting to {vhost!r}. Stop it first.",
    )
    # Over AMQP, which unlike the API can address any name.
    with brief_channel(address) as channel:
        for queue in api.get("queues", vhost):
            channel.queue_delete(queue["name"], timeout=60)
        for exchange in api.get("exchanges", vhost):
            if exchange["name"] and not exchange["name"].startswith("amq."):
                channel.exchange_delete(exchange["name"])
        for left in api.get("bindings", vhost):
            ends = (left["destination"], left["source"])
            channel.exchange_unbind(*ends, left["routing_key"], left["arguments"])
