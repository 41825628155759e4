"""The publishers and consumers of an experiment, as the boxes of its replay."""

from labsupport.link.frames import Frame
from labsupport.sandbox.wiring import CLIENT, DEFAULT_EXCHANGE, Key, plain_name
from labsupport.watching.copies import Sent

DEFAULT_ON_THE_WAY_BACK = ("exchange", "(default)")


class Cast:
    """A client is known by its worker's or its connection's name.

    Those with none are one publisher, and a consumer for each subscription. A client that both
    publishes and consumes has two boxes, unless it talks only to others, as in an RPC.
    """

    def __init__(self, frames: list[Frame], sent: list[Sent]) -> None:
        self.requests = [f for f in frames if f.name in ("Basic.Consume", "Basic.Get")]
        nameless = dict.fromkeys(_subscription(f) for f in self.requests if not f.connection)
        self._numbers = {each: f" {n}" * (len(nameless) > 1) for n, each in enumerate(nameless, 1)}
        talks_to_itself = {
            each.frame.connection
            for each in sent
            for first in each.copies
            for copy in first.family()
            if each.frame.connection in (trip.frame.connection for trip in copy.trips)
        }
        both = {each.frame.connection for each in sent} & {f.connection for f in self.requests}
        self._both = both - talks_to_itself - {""}
        moves = (f for f in reversed(frames) if f.name in ("Basic.Publish", "Basic.Deliver"))
        first_moves = {frame.connection: frame.name for frame in moves}
        self._servers = {name for name in self._both if first_moves[name] == "Basic.Deliver"}

    def publisher(self, frame: Frame) -> Key:
        return self._box(frame.connection or "publisher", "publisher")

    def consumer(self, request: Frame | None) -> Key:
        assert request, "A watch sees every connection from its start."
        name = request.connection or f"consumer{self._numbers[_subscription(request)]}"
        return self._box(name, "consumer")

    def exchange(self, frame: Frame) -> Key:
        """Replies get a default exchange of their own, or every arrow would meet in one box."""
        if frame.method.exchange:
            return ("exchange", frame.method.exchange)
        return DEFAULT_ON_THE_WAY_BACK if frame.connection in self._servers else DEFAULT_EXCHANGE

    def _box(self, name: str, role: str) -> Key:
        return (CLIENT, f"{name}\n{'publisher, consumer' if name in self._both else role}")


def title(key: Key) -> str:
    name = key[1].rpartition("\n")[0] if key[0] == CLIENT else key[1]
    return plain_name(name) or "(default)"


def called(key: Key) -> str:
    """In a sentence."""
    if key[0] == "queue":
        return f"the queue {title(key)}"
    is_a_word = key[0] == "exchange" or title(key) in ("publisher", "consumer")
    return "the " * is_a_word + title(key) + " exchange" * (key[0] == "exchange")


def role(key: Key) -> str:
    return key[1].rpartition("\n")[2]


def _subscription(request: Frame) -> object:
    return request.line, request.channel, getattr(request.method, "consumer_tag", None)
