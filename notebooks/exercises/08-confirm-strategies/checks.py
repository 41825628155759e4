import threading
from collections import Counter
from collections.abc import Iterable
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    declare,
    expect,
    open_channel,
    orders,
)
from labsupport.link.frames import Frame
from labsupport.link.link import Link
from labsupport.messaging import ConfirmedPublisher


def settle(lab: Lab, answer: Answer) -> str:
    # Which answers have `multiple` is the broker's choice, so the hard cases are fixed.
    _settle_each(answer, 9, [(1, False), (4, False), (5, True), (8, False), (7, True)])

    answers: list[Any] = []
    declare(lab, "invoices", {"x-queue-type": "quorum"})
    with open_channel(lab) as channel:
        channel.confirm_delivery(lambda frame: answers.append(frame.method))
        for number, body in enumerate(orders(600), 1):
            # An unroutable message is confirmed at once, ahead of its turn.
            key = "invoices" if number % 100 != 1 else "nowhere"
            channel.basic_publish("", key, body)
        lab.wait_until(lambda: any(each.delivery_tag == 600 for each in answers))
    _settle_each(answer, 600, [(each.delivery_tag, each.multiple) for each in answers])
    return "Each answer settled what it covered, and nothing else."


def _settle_each(answer: Answer, count: int, answers: list[tuple[int, bool]]) -> None:
    pending = dict(enumerate(orders(count), 1))
    for tag, multiple in answers:
        covered = [n for n in pending if n == tag or (multiple and n < tag)]
        bodies = [pending[number] for number in covered]
        left = [number for number in pending if number not in covered]
        call = f"settle(pending, {tag}, multiple={multiple})"
        settled = answer(pending, tag, multiple)
        expect(f"{call} returned:", _as_list(settled, "the bodies"), bodies)
        expect(f"After {call}, pending holds:", sorted(pending), left)


def publish_invoices(lab: Lab, answer: Answer) -> str:
    _nightly_run(lab, answer, count=14, room=12, window=4)
    for _ in range(3):  # Until the broker has chosen to use `multiple`.
        frames = _nightly_run(lab, answer, count=45, room=38, window=10)
        if any(each.name == "Basic.Ack" and each.method.multiple for each in frames):
            break

    _new_queue(lab, room=1)
    with open_channel(lab) as channel:
        race = "When a confirm came before basic_publish had returned,"
        advice = "Record each message first, and then publish it."
        try:
            nacked = answer(_SlowToReturn(channel), orders(3), 2)
        except TimeoutError:
            raise WrongError(
                f"{race} your code went on waiting for it. {advice}"
            ) from None
        expect(
            f"{race} you lost track. {advice} You returned:",
            sorted(_texts(nacked)),
            orders(3)[1:],
        )
    return "Your publishes overlapped, within each window, and no nack was missed."


def _nightly_run(
    lab: Lab, answer: Answer, count: int, room: int, window: int
) -> list[Frame]:
    bodies, link = orders(count), lab.link(rtt_ms=60)
    _new_queue(lab, room)
    with open_channel(lab, via=link) as channel:
        try:
            nacked = _texts(answer(channel, list(bodies), window))
        except TimeoutError:
            lab.raise_faults()
            if any(f.method.multiple for f in link.frames("Basic.Ack", "Basic.Nack")):
                raise WrongError(
                    "Your code waited in vain for an answer. The broker had covered "
                    "several messages with one, by `multiple`. Were all crossed off?"
                ) from None
            raise
    frames = link.frames("Basic.Publish", "Basic.Ack", "Basic.Nack")
    expect("The queue holds:", lab.drain("invoices"), bodies[:room])
    if not 1 < (most := _most_unanswered(frames)) <= window:
        raise WrongError(
            f"With a window of {window}, the most unanswered at once was {most}."
        )
    expect("You returned, as nacked:", sorted(nacked), sorted(bodies[room:]))
    return frames


def _most_unanswered(frames: list[Frame]) -> int:
    """As the publisher saw it: an answer counts once it has crossed the link."""

    def when(frame: Frame) -> float:
        return frame.sent if frame.sender == "client" else frame.arrived or float("inf")

    unanswered: set[int] = set()
    published = most = 0
    for frame in sorted(frames, key=when):
        if frame.name == "Basic.Publish":
            published += 1
            unanswered.add(published)
            most = max(most, len(unanswered))
        else:
            tag = frame.method.delivery_tag
            unanswered -= set(range(1 if frame.method.multiple else tag, tag + 1))
    return most


class _SlowToReturn:
    """A channel whose first basic_publish loses the race against its own confirm."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._arrived, self._handled = threading.Event(), threading.Event()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def confirm_delivery(self, ack_nack_callback: Answer, *args: Any, **kw: Any) -> Any:
        def on_answer(frame: Any) -> None:
            self._arrived.set()
            try:
                ack_nack_callback(frame)
            finally:
                self._handled.set()

        return self._channel.confirm_delivery(on_answer, *args, **kw)

    def basic_publish(self, *args: Any, **kw: Any) -> None:
        self._channel.basic_publish(*args, **kw)
        self._arrived.wait(PATIENCE)
        # The caller may rightly hold a lock that its callback needs.
        self._handled.wait(0.3)
        self._arrived.set()
        self._handled.set()


def resend_failed(lab: Lab, answer: Answer) -> str:
    link, received = lab.link(), list[str]()

    _new_queue(lab, room=4)
    given_up, _ = _resend(
        link, answer, orders(10), 3, lambda: received.extend(lab.drain("invoices"))
    )
    received += lab.drain("invoices")
    case = "With room for 4 of 10, and a consumer that catches up during back_off(),"
    twice = [body for body, copies in Counter(received).items() if copies > 1]
    expect(f"{case} these were confirmed and yet sent again:", twice, [])
    missing = [body for body in orders(10) if body not in received]
    expect(f"{case} these never arrived:", missing, [])
    expect(f"{case} you returned:", given_up, [])

    for resends in (2, 0, 4):
        _new_queue(lab, room=1)
        given_up, sent = _resend(link, answer, orders(3), resends)
        case = f"With resends={resends} and a queue that stays full after the first,"
        wanted = dict(zip(orders(3), (1, resends + 1, resends + 1), strict=True))
        expect(
            f"{case} each was sent this often:",
            dict(Counter(body for body, _ in sent)),
            wanted,
        )
        expect(f"{case} you returned:", given_up, orders(3)[1:])

    _new_queue(lab, room=1)
    given_up, sent = _resend(link, answer, orders(1) * 3, 1)
    case = "With three invoices that have equal bodies, room for one, and resends=1,"
    uses = sorted(Counter(message_id for _, message_id in sent).values())
    expect(f"{case} each needs its own ID. Sends under each ID:", uses, [1, 2, 2])
    expect(f"{case} you returned:", given_up, orders(1) * 2)

    _new_queue(lab, room=100)
    link.cut_at("Basic.Publish", nth=3)
    given_up, _ = _resend(link, answer, orders(3), 2)
    case = "With a connection that was cut at the third invoice,"
    expect(f"{case} the queue got:", sorted(set(lab.drain("invoices"))), orders(3))
    expect(f"{case} you returned:", given_up, [])
    return (
        "Only what was nacked or unknown went again, after a back-off and under its "
        "first ID, and you gave up when the resends ran out."
    )


def _resend(
    link: Link,
    answer: Answer,
    bodies: list[str],
    resends: int,
    meanwhile: Answer = lambda: None,
) -> tuple[list[str], list[tuple[str, str]]]:
    """What the answer gave up on, and the body and ID of each publish on the wire."""
    pauses: list[int] = []  # How many publishes came before each.
    earlier = len(link.frames("Basic.Publish"))

    def back_off() -> None:
        pauses.append(publisher.taken)
        if len(pauses) > 50:
            raise WrongError(f"With resends={resends}, you backed off over 50 times.")
        meanwhile()

    with _CountingPublisher(link.url) as publisher:
        encoded = [body.encode() for body in bodies]
        given_up = _texts(answer(publisher, encoded, resends, back_off))
        rest = publisher.flush()
    if rest.confirmed or rest.failures:
        raise WrongError("You returned without asking how your last publishes ended.")

    frames = link.frames("Basic.Publish")[earlier:]
    sent = [(frame.body.decode(), frame.properties.message_id) for frame in frames]
    if len(set(bodies)) == len(bodies):  # Only then does a body name its invoice.
        _require_one_id_each(sent)
        if not link.cuts:  # A cut keeps some publishes off the wire.
            _require_pause_before_resends([body for body, _ in sent], pauses)
    return sorted(given_up), sent


class _CountingPublisher(ConfirmedPublisher):
    """Counts each call, since its frame can leave after a later back_off()."""

    taken = 0

    def _prepare(self, *args: Any, **kw: Any) -> Any:
        message = super()._prepare(*args, **kw)
        self.taken += 1
        return message


def _require_one_id_each(sent: list[tuple[str, str]]) -> None:
    ids: dict[str, str] = {}
    for body, message_id in sent:
        if ids.setdefault(body, message_id) != message_id:
            raise WrongError(
                f"{body!r} was resent under a new ID, so no consumer could spot a copy."
            )
    if len(set(ids.values())) < len(ids):
        raise WrongError("Different invoices share an ID, and would pass for copies.")


def _require_pause_before_resends(sent: list[str], pauses: list[int]) -> None:
    last: dict[str, int] = {}
    for now, body in enumerate(sent):
        if body in last and not any(last[body] < pause <= now for pause in pauses):
            why = (
                "Back off before a resend, not after."
                if pauses
                else "You never called it."
            )
            raise WrongError(
                f"{body!r} went again with no back_off() since its last try. {why}"
            )
        last[body] = now


def _new_queue(lab: Lab, room: int) -> None:
    with open_channel(lab) as channel:
        channel.queue_delete("invoices")
        limit = {"x-max-length": room, "x-overflow": "reject-publish"}
        channel.queue_declare("invoices", durable=True, arguments=limit)


def _as_list(returned: object, of: str) -> list[Any]:
    if returned is None:
        raise WrongError(f"You returned nothing. Return a list of {of}.")
    if isinstance(returned, str | bytes) or not isinstance(returned, Iterable):
        raise WrongError(f"You returned {returned!r}. Return a list of {of}.")
    return list(returned)


def _texts(returned: object) -> list[str]:
    bodies = _as_list(returned, "the bodies that failed, even if it is empty")
    return [each.decode() if isinstance(each, bytes) else str(each) for each in bodies]
