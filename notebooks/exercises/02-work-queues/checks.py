import contextlib
import queue
import threading
from collections.abc import Iterator
from typing import Any

from labsupport import faults
from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    expect,
    open_channel,
    orders,
    send,
)
from labsupport.waiting import WaitTimeoutError


class _Bench:
    """Holds each call of `pack` half done, until the check has looked at the queue."""

    def __init__(self) -> None:
        self.calls = queue.Queue[tuple[str, threading.Event]]()
        self.is_closed = threading.Event()

    def pack(self, body: bytes | str) -> None:
        may_finish = threading.Event()
        self.calls.put((body.decode() if isinstance(body, bytes) else body, may_finish))
        while not (self.is_closed.is_set() or may_finish.wait(0.05)):
            pass


def _waiting(channel: Any) -> int:
    """The broker answers this only after what the packer has sent on the channel."""
    return int(channel.queue_declare("orders", passive=True).method.message_count)


def _shift(lab: Lab, answer: Answer, sent: list[str], limit: int | None = None) -> None:
    """Run the packer on these orders, stop it inside each pack(), and send it home."""
    bench, to_pack = _Bench(), [body for body in sent if body.startswith("order")]
    with open_channel(lab, "orders") as channel:
        send(lab, "orders", sent)
        try:
            answer(channel, bench.pack)
            while to_pack:
                try:
                    lab.wait_until(bench.calls.qsize, PATIENCE)
                except WaitTimeoutError:
                    raise WrongError(
                        f"pack() was never called for {to_pack[0]!r}. "
                        f"The queue has {lab.counts('orders')}."
                    ) from None
                body, may_finish = bench.calls.get()
                _inspect(lab, channel, body, to_pack, limit)
                to_pack.remove(body)
                may_finish.set()
        finally:
            bench.is_closed.set()
        with contextlib.suppress(WaitTimeoutError):
            lab.wait_until(lambda: not _waiting(channel), PATIENCE)
            # Closing waits for the callbacks. This is for an ack from another thread.
            lab.wait_until(lambda: not lab.counts("orders").total, 1)
    if not bench.calls.empty():
        raise _not_to_be_packed(bench.calls.get()[0])
    if left := lab.drain("orders"):
        raise WrongError(
            f"The packer was given {left[0]!r}, and the broker never heard that it was "
            "done with. It was back in the queue once the packer had gone home."
        )


def _inspect(
    lab: Lab, channel: Any, body: str, to_pack: list[str], limit: int | None
) -> None:
    if body not in to_pack:
        raise _not_to_be_packed(body)
    _waiting(channel)
    counts = lab.counts("orders")
    if counts.total < len(to_pack):
        raise WrongError(
            f"A crash inside pack() would lose an order. While {body!r} was being "
            "packed, the broker had already forgotten one that was not finished."
        )
    if limit and counts.unacked > limit:
        expect("The most orders that the packer held at once:", counts.unacked, limit)


def _not_to_be_packed(body: str) -> WrongError:
    return WrongError(f"pack() was given {body!r}, which was not waiting to be packed.")


def _take_over(lab: Lab, answer: Answer) -> None:
    """Give the packer an order that another one took and never finished."""
    send(lab, "orders", orders(1))
    with open_channel(lab) as other_packer:
        other_packer.basic_get("orders")
    lab.wait_for("orders", ready=1)
    packed: list[object] = []
    with open_channel(lab) as channel, contextlib.suppress(WaitTimeoutError):
        answer(channel, packed.append)
        lab.wait_until(lambda: not lab.counts("orders").total, PATIENCE)
    lab.drain("orders")
    if not packed:
        raise WrongError(
            "Another packer died holding 'order 1', and yours never packed it. "
            "A redelivered order was handed out before, but may not have been finished."
        )


class _OutOfTapeError(Exception):
    """What the check's `pack` raises on purpose."""


def _is_planned(error: BaseException | None) -> bool:
    if error is None:
        return False
    return isinstance(error, _OutOfTapeError) or _is_planned(error.__cause__)


@contextlib.contextmanager
def _overlooking_the_planned_error() -> Iterator[None]:
    """It may end a callback, or a thread of the packer's own."""
    report = threading.excepthook
    threading.excepthook = lambda end: _is_planned(end.exc_value) or report(end)
    try:
        with faults.ignoring(_is_planned):
            yield
    finally:
        threading.excepthook = report


def _run_out_of_tape(lab: Lab, answer: Answer) -> None:
    """`pack` raises once. That order must be packed later, or still be in a queue."""
    has_raised, packed = threading.Event(), threading.Event()

    def pack(body: bytes | str) -> None:
        if body not in (b"order 1", "order 1"):
            return
        if not has_raised.is_set():
            has_raised.set()
            raise _OutOfTapeError("The check made pack() fail on purpose.")
        packed.set()

    send(lab, "orders", orders(2))
    with _overlooking_the_planned_error(), open_channel(lab) as channel:
        answer(channel, pack)
        with contextlib.suppress(WaitTimeoutError):
            lab.wait_until(has_raised.is_set, PATIENCE)
            # Closing waits for the callbacks. This is for an ack from another thread.
            lab.wait_until(lambda: not lab.counts("orders").total, 1)
    queues = lab.broker.api.get("queues", lab.address.vhost)
    kept = [q["name"] for q in queues if q["durable"] and not q["exclusive"]]
    if not (
        packed.is_set() or any("order 1" in body for q in kept for body in lab.drain(q))
    ):
        raise WrongError(
            "pack() raised an exception on 'order 1', and that order is lost. The "
            "broker was told to forget it, though it had never been packed."
        )


def start_packer(lab: Lab, answer: Answer) -> str:
    _shift(lab, answer, orders(1), limit=2)
    _shift(lab, answer, orders(6), limit=2)
    _take_over(lab, answer)
    _run_out_of_tape(lab, answer)
    return "It never held more than two, and each order was safe until it was packed."


def start_careful_packer(lab: Lab, answer: Answer) -> str:
    _shift(lab, answer, ["cancelled 1"])
    _shift(lab, answer, ["order 1"])
    mixed = ["order 1", "cancelled 2", "cancelled 3", "order 4", "order 5"]
    _shift(lab, answer, mixed)
    _take_over(lab, answer)
    _run_out_of_tape(lab, answer)
    return "The cancelled orders are gone, and each other one was safe until packed."
