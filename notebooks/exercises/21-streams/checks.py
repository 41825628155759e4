import contextlib
from collections.abc import Callable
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
    send,
)
from labsupport.link.link import Link
from labsupport.messaging import ConfirmedPublisher

STREAM = {"x-queue-type": "stream"}
MOST_PREFETCH = 100
# The lesson's own policy, which a classroom seat has too: five orders fill a segment.
RETENTION = {"max-length-bytes": 90_000, "stream-max-segment-size-bytes": 50_000}
ORDER_SIZE = 10_000


def _wait(lab: Lab, condition: Callable[[], object]) -> None:
    """The caller says what is wrong if it never comes true."""
    with contextlib.suppress(TimeoutError):
        lab.wait_until(condition, PATIENCE)


def _text(body: object) -> str:
    if not isinstance(body, bytes | str):
        raise WrongError(f"Pass handle the body, and not {body!r}.")
    return (body.decode() if isinstance(body, bytes) else body).strip()


def _require_flow(link: Link, count: int, *, has_stopped: bool) -> None:
    """For a reader that was sent more orders than its prefetch may be."""
    if has_stopped:
        raise WrongError(
            f"You handled {count} orders, and then no more came. What lets the "
            "broker send the next?"
        )
    prefetch = link.frames("Basic.Qos")[-1].method.prefetch_count
    if prefetch > MOST_PREFETCH:
        raise WrongError(
            f"Keep the prefetch at {MOST_PREFETCH} or less. With no acks, a prefetch "
            f"of {prefetch} would only put off the day on which the reader stops."
        )


def follow_orders(lab: Lab, answer: Answer) -> str:
    declare(lab, "history", STREAM)
    old = orders(250)
    send(lab, "history", old[:-1])
    send(lab, "history", old[-1])  # A chunk of its own.
    link = lab.link()
    handled: list[str] = []
    with open_channel(lab, via=link) as channel:
        answer(channel, lambda body: handled.append(_text(body)))
        send(lab, "history", "a new order")
        _wait(lab, lambda: handled[-1:] == ["a new order"])

    if not handled:
        raise WrongError("handle was never called. Subscribe to 'history'.")
    expect(
        f"The stream held {len(old)} orders, and then a new one came. "
        "The first order that you handled:",
        handled[0],
        old[0],
    )
    _require_flow(link, len(handled), has_stopped=handled[-1] != "a new order")
    expect("You handled:", handled, [*old, "a new order"])
    return f"You handled all {len(old)} old orders, and then the new one."


def _sell(lab: Lab, numbers: range) -> None:
    with ConfirmedPublisher(lab.url, window=1) as publisher:
        for number in numbers:
            publisher.publish("", "recent", str(number).ljust(ORDER_SIZE))


def _offsets(lab: Lab, newest: int) -> dict[int, int]:
    """Of each order that the stream still holds."""
    offsets: dict[int, int] = {}

    def note(_channel: Any, _method: Any, properties: Any, body: bytes) -> None:
        offsets[int(body)] = int(properties.headers["x-stream-offset"])

    with open_channel(lab) as channel:
        channel.basic_qos(prefetch_count=MOST_PREFETCH)
        channel.basic_consume("recent", note, arguments={"x-stream-offset": "first"})
        lab.wait_until(lambda: newest in offsets)
    return offsets


def _resume(
    lab: Lab, answer: Answer, stored: int, newest: int, link: Link | None = None
) -> tuple[list[int], int]:
    """The orders that were handled, and the number of alarms."""
    handled: list[int] = []
    alarms: list[None] = []
    with open_channel(lab, via=link) as channel:
        answer(
            channel,
            stored,
            lambda body: handled.append(int(_text(body))),
            lambda: alarms.append(None),
        )
        _wait(lab, lambda: newest in handled)
    return handled, len(alarms)


def resume(lab: Lab, answer: Answer) -> str:
    def judge(done: int, kept: range, fate: str) -> None:
        handled, alarms = _resume(lab, answer, offsets[done], kept[-1])
        story = (
            f"You had stored the offset of order {done}, and {fate} had been discarded."
        )
        expect(f"{story} You handled:", handled, [each for each in kept if each > done])
        expect(f"{story} Calls of alarm:", alarms, int(done + 1 < kept[0]))

    lab.set_policy("short-memory", "^recent$", RETENTION)
    declare(lab, "recent", STREAM)
    _sell(lab, range(1, 9))
    offsets = _offsets(lab, 8)
    # Order 5 ends a segment, so the offset after it has no order. Order 1 has offset 0.
    for done in (2, 5, 1):
        judge(done, range(1, 9), "nothing")

    _sell(lab, range(9, 12))
    lab.wait_until(lambda: 1 not in _offsets(lab, 11))
    for done in (2, 4, 6):
        judge(done, range(6, 12), "1 to 5")

    newest, link = 12 + MOST_PREFETCH, lab.link()
    send(lab, "recent", map(str, range(12, newest + 1)))  # Small, so all are kept.
    handled, _ = _resume(lab, answer, offsets[6], newest, link)
    _require_flow(link, len(handled), has_stopped=newest not in handled)
    return "You handled each order that was left, and raised the alarm only for a loss."
