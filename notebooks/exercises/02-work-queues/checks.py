import threading

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    declare,
    eventually,
    expect,
    open_channel,
    orders,
    send,
)


def start_packer(lab: Lab, answer: Answer) -> str:
    packed: list[bytes] = []
    may_finish = threading.Event()

    def pack(body: bytes) -> None:
        packed.append(body)
        may_finish.wait(10)

    declare(lab, "orders")
    send(lab, "orders", orders(6))
    with open_channel(lab) as channel:
        try:
            answer(channel, pack)
            eventually(lab, "Calls of pack so far:", lambda: len(packed), 1)
            # An early ack is ahead of this call, so the broker has it when it answers.
            channel.queue_declare("orders", passive=True)
            counts = lab.counts("orders")
        finally:
            may_finish.set()
        expect(
            "Orders that would survive a crash inside the first pack():",
            counts.total,
            6,
        )
        expect("Orders that the packer holds at once:", counts.unacked, 2)
        eventually(lab, "Orders packed:", lambda: len(packed), 6)
    expect("Orders left in the queue afterwards:", lab.drain("orders"), [])
    return "Two at a time, and each acked only when it was packed."


def start_careful_packer(lab: Lab, answer: Answer) -> str:
    packed: list[bytes] = []
    declare(lab, "orders")
    send(lab, "orders", ["order 1", "cancelled 2", "cancelled 3", "order 4"])
    with open_channel(lab) as channel:
        answer(channel, packed.append)
        eventually(lab, "Packed:", lambda: packed, [b"order 1", b"order 4"])
    expect("Back in the queue once the packer had gone home:", lab.drain("orders"), [])
    return "Every path ends in an ack."
