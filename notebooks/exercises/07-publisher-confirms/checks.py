from typing import Any

from pika.exceptions import StreamLostError

from labsupport import faults
from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    expect,
    open_channel,
    orders,
    send,
)
from labsupport.link.link import Link


def publish_one(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders")
    declare(lab, "full", {"x-max-length": 0, "x-overflow": "reject-publish"})
    slow, cut = lab.link(rtt_ms=200), lab.link()
    cut.cut_at("Basic.Ack")
    cases = [
        ("a healthy queue, 200 ms away", slow, "", "orders", "confirmed"),
        ("a key that matches no queue", None, "", "odrers", "returned"),
        ("a full queue that rejects", None, "", "full", "nacked"),
        ("a missing exchange", None, "no-such", "orders", "unknown"),
        ("a connection that was cut before the confirm", cut, "", "orders", "unknown"),
    ]
    for case, link, exchange, key, outcome in cases:
        with (
            faults.ignoring(faults.closed_with(404, clue="no-such")),
            faults.ignoring(lambda fault: link is cut and faults.is_loss(fault)),
            lab.connect(via=link) as connection,
        ):
            try:
                said = answer(connection, exchange, key, case)
            except StreamLostError:
                raise WrongError(
                    f"For {case}, your code raised StreamLostError and named no "
                    "outcome. Once a connection is lost, even channel.close() raises."
                ) from None
        if said is None:
            raise WrongError(f"For {case}, you returned nothing. Return the outcome.")
        expect(f"For {case}, you returned:", said, outcome)
    stored = [case for case, link, *_ in cases if link]
    expect("The queue 'orders' holds:", lab.drain("orders"), stored)

    praise = "All four outcomes got their right names, and so did a cut connection"
    try:
        _publish_into_silence(lab, answer)
    except TimeoutError:
        # It neither hangs nor names a wrong outcome, and lab.wait_until ends this way.
        return (
            f"{praise}. When the network went silent, your code gave up by raising "
            'TimeoutError. That means "unknown", and it is better to return it.'
        )
    return f"{praise} and a silent one."


def _publish_into_silence(lab: Lab, answer: Answer) -> None:
    link = lab.link()
    with lab.connect(via=link) as connection:
        _stall_at_publish(connection, link)
        try:
            said = answer(connection, "", "orders", "into silence")
            could_have_heard = not link.is_stalled
        finally:
            link.resume()
    if not (could_have_heard and said == "confirmed"):
        case = "For a network that went silent, with the connection still open,"
        expect(f"{case} you returned:", said, "unknown")


def _stall_at_publish(connection: Any, link: Link) -> None:
    """Opening a channel and closing it need the broker, so the stall lies between."""
    new_channel = connection.channel

    def after(step: Answer, method: Answer) -> Answer:
        def call(*args: Any, **kw: Any) -> Any:
            step()
            return method(*args, **kw)

        return call

    def channel(*args: Any, **kw: Any) -> Any:
        opened = new_channel(*args, **kw)
        opened.basic_publish = after(link.stall, opened.basic_publish)
        opened.close = after(link.resume, opened.close)
        return opened

    connection.channel = channel


def declare_gift_wrap(lab: Lab, answer: Answer) -> str:
    link = lab.link()
    with open_channel(lab, via=link) as channel:
        answer(channel)
    for frame in link.frames("Queue.Declare"):
        if frame.method.queue != "gift-wrap":
            continue
        arguments = frame.method.arguments or {}
        if (kind := arguments.get("x-queue-type", "classic")) != "classic":
            raise WrongError(
                f"The queue is not classic: you declared it with x-queue-type {kind!r}."
            )
        # No check can outwait every timer, so these are read from the declare.
        if timers := arguments.keys() & {"x-message-ttl", "x-expires"}:
            raise WrongError(f"With {min(timers)}, it drops confirmed orders in time.")

    report = send(lab, "gift-wrap", orders(8))
    if report.returned:
        raise WrongError(
            "Once your connection had closed, there was no queue named 'gift-wrap'."
        )
    expect("After 8 orders, the queue holds:", lab.drain("gift-wrap"), orders(5))
    expect("Nacks that the publisher got:", report.nacked, 3)

    with open_channel(lab) as channel:
        channel.basic_cancel(channel.basic_consume("gift-wrap", lambda *_: None))
    if not send(lab, "gift-wrap", "order 9").confirmed:
        raise WrongError(
            "The queue went away when its consumer left, as would any orders in it."
        )
    send(lab, "gift-wrap", [order.ljust(1000) for order in orders(6)])
    held = len(lab.drain("gift-wrap"))
    expect("Of 7 more orders, most of them long, the queue took:", held, 5)
    return (
        "The first five were kept, the publisher heard about the rest, "
        "and the queue outlived its consumer."
    )
