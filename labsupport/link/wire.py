"""What frames say of a client: how it subscribed, and what became of each message."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from labsupport.link.frames import Frame

DELIVERIES = ("Basic.Deliver", "Basic.GetOk")
SETTLEMENTS = ("Basic.Ack", "Basic.Nack", "Basic.Reject")
CLOSES = ("Channel.Close", "Connection.Close")
Channel = tuple[int, int]


@dataclass
class Subscription:
    """A consume or a get that the broker has answered."""

    queue: str
    time: float
    auto_ack: bool
    is_bounded: bool
    """By a prefetch, or by getting one message at a time."""
    polls: bool


@dataclass
class Trip:
    """One message's crossing, and the frames that answered it, whether or not they got across."""

    frame: Frame
    expects_answer: bool = True
    answers: list[Frame] = field(default_factory=list)
    request: Frame | None = None
    """The consume or the get that brought a delivery."""
    close: Frame | None = None
    """The close that ended its channel, if one has."""

    @property
    def queue(self) -> str:
        return str(self.request.method.queue) if self.request else ""

    @property
    def is_settled(self) -> bool:
        return any(each.arrived and each.name != "Basic.Return" for each in self.answers)

    @property
    def is_refused(self) -> bool:
        return self.got("Basic.Nack", "Basic.Reject", "Basic.Return")

    @property
    def is_rejected(self) -> bool:
        """And not requeued."""
        return any(not getattr(each.method, "requeue", True) for each in self.answers)

    def got(self, *names: str) -> bool:
        return any(each.arrived and each.name in names for each in self.answers)


def subscriptions(frames: Sequence[Frame]) -> list[Subscription]:
    found: list[Subscription] = []
    prefetch: dict[Channel, int] = {}
    asked: dict[Channel, Frame] = {}
    for frame in frames:
        channel = (frame.line, frame.channel)
        if frame.name == "Channel.Open":
            prefetch[channel] = 0
        elif frame.name == "Basic.Qos":
            prefetch[channel] = frame.method.prefetch_count or prefetch.get(channel, 0)
        elif frame.name in ("Basic.Consume", "Basic.Get"):
            asked[channel] = frame
        elif frame.name in ("Basic.ConsumeOk", "Basic.GetEmpty", *DELIVERIES) and channel in asked:
            request = asked.pop(channel)
            polls, method = request.name == "Basic.Get", request.method
            is_bounded = polls or bool(prefetch.get(channel))
            found.append(Subscription(method.queue, request.sent, method.no_ack, is_bounded, polls))
    return found


def deliveries(frames: Sequence[Frame]) -> list[Trip]:
    trips: list[Trip] = []
    waiting: defaultdict[Channel, dict[int, Trip]] = defaultdict(dict)
    requests: dict[tuple[Channel, str], Frame] = {}
    for frame in frames:
        channel, tag = (frame.line, frame.channel), getattr(frame.method, "consumer_tag", "")
        unsettled = waiting[channel]
        if frame.name == "Channel.Open":
            unsettled.clear()
        elif frame.name in ("Basic.Consume", "Basic.Get"):
            requests[channel, tag] = frame
        elif frame.name in DELIVERIES:
            # A consume with no tag gets one from the broker.
            request = requests.get((channel, tag)) or requests.get((channel, ""))
            if request:
                requests[channel, tag] = request
            trip = Trip(frame, not (request and request.method.no_ack), request=request)
            trips.append(unsettled.setdefault(frame.method.delivery_tag, trip))
        elif frame.name in SETTLEMENTS and frame.sender == "client":
            _settle(unsettled, frame)
    return _with_closes(trips, frames)


def publishes(frames: Sequence[Frame]) -> list[Trip]:
    """One expects an answer if its channel has confirms or transactions."""
    trips: list[Trip] = []
    waiting: defaultdict[Channel, dict[int, Trip]] = defaultdict(dict)
    numbers: dict[Channel, int] = {}
    for frame in frames:
        channel = (frame.line, frame.channel)
        unsettled = waiting[channel]
        if frame.name == "Channel.Open":
            unsettled.clear()
            numbers.pop(channel, None)
        elif frame.name in ("Confirm.Select", "Tx.Select"):
            numbers.setdefault(channel, 0)
        elif frame.name == "Basic.Publish":
            trips.append(Trip(frame, channel in numbers))
            if channel in numbers:
                numbers[channel] += 1
                unsettled[numbers[channel]] = trips[-1]
        elif frame.name == "Basic.Return":
            alike = (each for each in reversed(trips) if each.frame.body == frame.body)
            next(alike, Trip(frame)).answers.append(frame)
        elif frame.name in (*SETTLEMENTS, "Tx.CommitOk") and frame.sender == "broker":
            _settle(unsettled, frame)
    return _with_closes(trips, frames)


def refusal(frames: Sequence[Frame]) -> str:
    """The broker's last reason for closing a channel or a connection, if it gave one."""
    said = [each.method for each in frames if each.name in CLOSES and each.sender == "broker"]
    return f"{said[-1].reply_code} {said[-1].reply_text}" if said else ""


def _with_closes(trips: list[Trip], frames: Sequence[Frame]) -> list[Trip]:
    """A frame can cross a close on the way, and the broker's close is the one with the reason."""
    by_frame = {id(trip.frame): trip for trip in trips}
    lives: defaultdict[Channel, tuple[list[Trip], list[Frame]]] = defaultdict(lambda: ([], []))
    ended = []
    for frame in frames:
        channel = (frame.line, frame.channel)
        if frame.name == "Channel.Open" and channel in lives:
            ended.append(lives.pop(channel))
        elif frame.name in CLOSES and frame.arrived:
            for (line, number), (_, closes) in lives.items():
                closes += [frame] * (line == frame.line and frame.channel in (0, number))
        elif trip := by_frame.get(id(frame)):
            lives[channel][0].append(trip)
    for own, closes in (*ended, *lives.values()):
        for trip in own:
            trip.close = min(closes, key=lambda each: each.sender, default=None)
    return trips


def _settle(unsettled: dict[int, Trip], answer: Frame) -> None:
    """A tag of 0 with `multiple` covers everything, and so does a commit."""
    tag = getattr(answer.method, "delivery_tag", 0)
    tags = [tag]
    if getattr(answer.method, "multiple", not tag):
        tags = [each for each in unsettled if each <= tag or not tag]
    for each in tags:
        if trip := unsettled.pop(each, None):
            trip.answers.append(answer)
