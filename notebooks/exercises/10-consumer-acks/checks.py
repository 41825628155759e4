import contextlib
import time
from collections import Counter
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
from labsupport.waiting import WaitTimeoutError

SETTLING = ("Basic.Ack", "Basic.Nack", "Basic.Reject")
# What `pack` does on each try that an order should get.
TRIES: dict[str, list[type[Exception] | None]] = {
    "fine": [None],
    "slow once": [TimeoutError, None],
    "garbled": [ValueError],
    "always slow": [TimeoutError, TimeoutError],
    "slow, then garbled": [TimeoutError, ValueError],
    "last": [None],
}


def on_order(lab: Lab, answer: Answer) -> str:
    tries: Counter[str] = Counter()
    too_many: list[WrongError] = []
    returns: list[float] = []

    def pack(body: bytes | str) -> None:
        order = body.decode() if isinstance(body, bytes) else body
        tries[order] += 1
        if tries[order] > len(TRIES[order]):
            told = f"The order {order!r} got a try number {len(TRIES[order]) + 1}."
            too_many.append(WrongError(f"{told} That is one too many."))
            raise too_many[0]
        if error := TRIES[order][tries[order] - 1]:
            raise error(order)

    def on_message(channel: Any, method: Any, _: object, body: bytes) -> None:
        answer(channel, method, body, pack)
        returns.append(time.monotonic())

    def is_over() -> bool:
        if too_many or not lab.counts("orders").total:
            return True
        # The callback returned a while ago, and has told the broker nothing.
        calls = len(returns)
        is_idle = calls > 0 and time.monotonic() - returns[calls - 1] > 2
        return is_idle and len(link.frames(*SETTLING)) < calls

    rejects = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "rejected"}
    declare(lab, "orders", rejects)
    send(lab, "orders", TRIES)
    link = lab.link()
    with open_channel(lab, "rejected", via=link) as channel:
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_message)
        with contextlib.suppress(WaitTimeoutError):
            lab.wait_until(is_over, 2 * PATIENCE)
    if too_many:
        raise too_many[0]
    if left := lab.drain("orders"):
        raise WrongError(
            f"The order {left[0]!r} was never acked or discarded, and is still queued."
        )
    wanted = {order: len(outcomes) for order, outcomes in TRIES.items()}
    expect("Tries for each order:", dict(tries), wanted)

    refusals = link.frames("Basic.Reject", "Basic.Nack")
    lab.wait_for("rejected", ready=sum(not each.method.requeue for each in refusals))
    hopeless = sorted(order for order, outcomes in TRIES.items() if outcomes[-1])
    expect("Orders rejected without requeue:", sorted(lab.drain("rejected")), hopeless)
    return "Each timeout got one more try, and only the hopeless orders were rejected."


def load_van(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders")
    send(lab, "orders", orders(9))
    left, link = [order.encode() for order in orders(9)], lab.link()
    with open_channel(lab, via=link) as channel:
        for count, error in (3, OSError("flat tyre")), (3, None), (2, None):
            case = f"a {'failed' if error else 'good'} load of {count} of {len(left)}"
            earlier = len(link.frames())
            _load(lab, answer, channel, left, count, error)
            left = left if error else left[count:]
            wanted = {"ready": len(left), "unacked": 0}
            expect(f"After {case}:", _counts(lab, channel), wanted)
            sent = [f.name for f in link.frames()[earlier:] if f.name in SETTLING]
            frame = "Basic.Nack" if error else "Basic.Ack"
            expect(f"The frames that settled {case}:", sent, [frame])

        with contextlib.suppress(_LoaderError):
            _load(lab, answer, channel, left, 2, _LoaderError())
        held = sum(_counts(lab, channel).values())
        expect("Orders left after load raised another error:", held, len(left))
    return "One frame settled each van, and no order was acked until it was loaded."


class _LoaderError(Exception):
    """A bug in `load`, and no OSError."""


def _load(
    lab: Lab,
    answer: Answer,
    channel: Any,
    queued: list[bytes],
    count: int,
    error: Exception | None,
) -> None:
    vans, held = [], []

    def load(bodies: list[bytes]) -> None:
        vans.append(bodies)
        held.append(sum(_counts(lab, channel).values()))
        if error:
            raise error

    answer(channel, count, load)
    expect(f"For a van of {count}, the calls of load got:", vans, [queued[:count]])
    if held[0] < len(queued):
        raise WrongError(
            "The broker had already deleted orders while the van was being loaded. "
            "A crash then would lose them."
        )


def _counts(lab: Lab, channel: Any) -> dict[str, int]:
    try:
        # By its reply, all that the channel sent before has reached the queue.
        channel.queue_declare("orders", passive=True)
    finally:
        lab.raise_faults()
    now = lab.counts("orders")
    return {"ready": now.ready, "unacked": now.unacked}
