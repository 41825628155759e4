"""A classroom seat's one vhost, in which its lessons take turns.

An exchange marks whose queues the vhost holds. An exclusive queue is the lock, which a lesson holds
while it is at work. The broker lets go of that if the lesson's kernel dies.
"""

import contextlib

import psutil
from pika.exceptions import ChannelClosedByBroker

from labsupport.broker.discovery import Broker
from labsupport.broker.management import Management, RefusedError
from labsupport.errors import LabError
from labsupport.sandbox.base import OWN_PREFIX, Facts, Sandbox
from labsupport.waiting import WaitTimeoutError, poll

SEAT_TAG = "rabbitlab-seat"
LOCK, TURN_MARKER = f"{OWN_PREFIX}lock", f"{OWN_PREFIX}turn."
RESOURCE_LOCKED = 405

# A seat's caps, each well above what any lesson needs.
SEAT_QUEUES = 100
SEAT_CONNECTIONS = 50
SEAT_CHANNELS = 500
SEAT_QUEUE_MESSAGES = 100_000
SEAT_QUEUE_BYTES = 128 * 1024 * 1024
CAPS: dict[str, Facts] = {
    # No `overflow` here: it would override a lesson's own.
    "seat-caps": {
        "pattern": ".*",
        "definition": {"max-length": SEAT_QUEUE_MESSAGES, "max-length-bytes": SEAT_QUEUE_BYTES},
        "apply-to": "queues",
    },
    # A stream ignores a policy that has any key which it does not know.
    "seat-stream-caps": {
        "pattern": ".*",
        "definition": {"max-length-bytes": SEAT_QUEUE_BYTES},
        "apply-to": "streams",
    },
}
# Whoever may set policies may also lift those caps, through /api/parameters. So a seat may not,
# and comes with the policies that lessons 11 and 21 set.
SEAT_POLICIES: dict[str, Facts] = {
    "legacy-dead-letters": {
        "pattern": "^legacy$",
        "definition": {"dead-letter-exchange": "dead-letters"},
        "apply-to": "queues",
    },
    "short-memory": {
        "pattern": "^recent$",
        "definition": {"max-length-bytes": 90_000, "stream-max-segment-size-bytes": 50_000},
        "apply-to": "queues",
    },
    # A stream sheds whole segments, which by default are larger than the cap.
    "seat-stream-segments": {
        "pattern": ".*",
        "definition": {"stream-max-segment-size-bytes": SEAT_QUEUE_BYTES // 8},
        "apply-to": "streams",
        "priority": -1,  # Only one policy applies, and a lesson's comes first.
    },
}
SIZE_COLUMNS = "vhost,name,type,messages,message_bytes"


class SeatVhost(Sandbox):
    def __init__(self, broker: Broker, lesson_key: str) -> None:
        super().__init__(broker, broker.address)
        self._marker = TURN_MARKER + lesson_key
        self._claimed_on: object = None

    def claim(self) -> None:
        with self._in_use:
            if (
                self._connection
                and self._connection.is_open
                and self._claimed_on is self._connection
            ):
                return
            # The second look is for a lesson that came in while this one waited for the lock.
            if self._is_anothers() or not self._lock() or self._is_anothers():
                self.hang_up()
                raise LabError(
                    "Another lesson has your seat now. To take it back, which empties that "
                    "lesson's queues, run this lesson's first cell again."
                )
            if self._claimed_on and not self._markers():
                self.hang_up()
                raise LabError(
                    "Your seat has been emptied, by the instructor or by another lesson. Run "
                    "lab.reset(), or this lesson's first cell."
                )
            self._mark()

    def reset(self) -> None:
        self._lock_or_refuse()
        self._empty()
        self._mark()

    def release(self) -> None:
        if self._marker in self._markers() and self._lock():
            self._empty()
        self.hang_up()

    def wake(self) -> None:
        with contextlib.suppress(LabError):  # The cell hears of it if it uses the lab.
            self.claim()

    def rest(self) -> None:
        """Another lesson may take the seat, unless this one still has a connection open."""
        if self._connection and _sockets_to(self.address.port) <= 1:
            self.hang_up()

    def policies(self) -> dict[str, Facts]:
        return SEAT_POLICIES

    def set_policy(self, name: str, policy: Facts) -> None:
        if SEAT_POLICIES.get(name) != policy:
            raise LabError(
                "A classroom seat has the lessons' own policies and cannot set others. Use queue "
                "arguments, or unset RABBITLAB_URL to try this on your own broker."
            )

    def raise_if_capped(self) -> None:
        """A queue at its cap drops messages in silence, which would pass for a lesson's result."""
        queues: list[Facts] = []
        with contextlib.suppress(LabError):  # A seat that is gone is told of by what uses it.
            for fresh in (True, False):  # Only the slower statistics know a size in bytes.
                queues += self.listing("queues", fresh=fresh, columns=SIZE_COLUMNS)
        for queue in queues:
            if is_at_cap(queue):
                raise LabError(
                    f"The queue {queue['name']!r} has reached a seat's cap of "
                    f"{SEAT_QUEUE_MESSAGES:,} messages or {SEAT_QUEUE_BYTES >> 20} MiB. It drops "
                    "or refuses Ready messages that do not fit, and Unacked ones fill the room's "
                    "broker. Run lab.reset(), then send less and ack what you take."
                )

    def _lock(self) -> bool:
        """A connection that has just closed, even this lab's own, takes a moment to let go."""
        with contextlib.suppress(WaitTimeoutError):
            return poll(self._try_lock, 3, str)
        return False

    def _try_lock(self) -> bool:
        try:
            with self.channel() as channel:
                channel.queue_declare(LOCK, exclusive=True)
        except ChannelClosedByBroker as refusal:
            # Otherwise the seat is at its cap on queues, and must still be emptied.
            return bool(refusal.reply_code != RESOURCE_LOCKED)
        return True

    def _lock_or_refuse(self) -> None:
        if not self._lock():
            self.hang_up()
            raise LabError(
                "Another lesson has connections in your seat, and a seat runs one at a time. "
                "Run lab.close() in that notebook or shut down its kernel, then try again."
            )

    def _is_anothers(self) -> bool:
        return bool(set(self._markers()) - {self._marker})

    def _markers(self) -> list[str]:
        exchanges = self.api.get("exchanges", self.address.vhost, columns="name") or ()
        return [each["name"] for each in exchanges if each["name"].startswith(TURN_MARKER)]

    def _mark(self) -> None:
        with self.channel() as channel:
            channel.exchange_declare(self._marker, "fanout", durable=True, internal=True)
        self._claimed_on = self._connection

    def _empty(self) -> None:
        """Remove all that a learner can create. Over AMQP, which can address any name."""
        complaint = f"A program keeps connecting to {self.address.vhost!r}. Stop it first."
        poll(self._close_other_connections, 15, lambda: complaint)
        with self.channel() as channel:
            for queue in self.listing("queues", columns="name"):
                channel.queue_delete(queue["name"], timeout=60)
            exchanges = [each["name"] for each in self.listing("exchanges", columns="name")]
            for name in exchanges + self._markers():
                if name and not name.startswith("amq."):
                    channel.exchange_delete(name)
            for left in self.listing("bindings"):
                ends = (left["destination"], left["source"])
                channel.exchange_unbind(*ends, left["routing_key"], left["arguments"])

    def _close_other_connections(self) -> bool:
        """Returns whether their exclusive queues, which nobody else can delete, have gone too."""
        listed = self.api.get("connections", columns="name,vhost")
        names = [each["name"] for each in listed if each["vhost"] == self.address.vhost]
        if len(names) > 1:
            self.hang_up()  # The list does not say which is the lab's own.
            for name in names:
                with contextlib.suppress(RefusedError):  # The answer is 500 if it is closing.
                    self.api.delete("connections", name)
            self._lock_or_refuse()
        return not any(q["exclusive"] for q in self.listing("queues", columns="name,exclusive"))


def is_seat(api: Management, vhost: str) -> bool:
    listed = api.get("vhosts", columns="name,tags")
    return any(each["name"] == vhost and SEAT_TAG in each["tags"] for each in listed)


def lessons_in_seats(api: Management) -> dict[str, str]:
    """For each seat that this login can see, the lesson that is open there."""
    return {
        each["vhost"]: each["name"].removeprefix(TURN_MARKER).rpartition("-")[0]
        for each in api.get("exchanges", columns="vhost,name")
        if each["name"].startswith(TURN_MARKER)
    }


def is_at_cap(queue: Facts) -> bool:
    """Takes SIZE_COLUMNS. The broker's own limit leaves out Unacked messages, and this does not."""
    messages, size = queue.get("messages", 0), queue.get("message_bytes", 0)
    # Within one more message of its average size.
    is_full = size + size / max(messages, 1) > SEAT_QUEUE_BYTES
    return bool(is_full or (messages >= SEAT_QUEUE_MESSAGES and queue["type"] != "stream"))


def _sockets_to(port: int) -> int:
    """Of this process, its workers and its links, whichever client library opened them."""
    count, kernel = 0, psutil.Process()
    for process in (kernel, *kernel.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            in_use = (e for e in process.net_connections() if e.status == psutil.CONN_ESTABLISHED)
            count += sum(each.raddr[1:] == (port,) for each in in_use)
    return count
