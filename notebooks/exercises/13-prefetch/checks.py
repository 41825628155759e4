import time
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    eventually,
    expect,
    open_channel,
    orders,
    send,
)


def prefetch_for(lab: Lab, answer: Answer) -> str:
    work_ms, rtt_ms, count = 20, 100, 30
    prefetch, call = answer(work_ms, rtt_ms), f"prefetch_for({work_ms}, {rtt_ms})"
    spells: list[tuple[float, float]] = []

    def work(channel: Any, method: Any, _properties: Any, _body: bytes) -> None:
        start = time.perf_counter()
        time.sleep(work_ms / 1000)
        channel.basic_ack(method.delivery_tag)
        spells.append((start, time.perf_counter()))

    if not isinstance(prefetch, int) or not 1 <= prefetch <= 3 * (1 + rtt_ms / work_ms):
        raise WrongError(
            f"{call} gave {prefetch!r}: not a whole number, or more than is needed."
        )
    declare(lab, "orders")
    send(lab, "orders", orders(count))
    with open_channel(lab, via=lab.link(rtt_ms, record=False)) as channel:
        channel.basic_qos(prefetch_count=prefetch)
        channel.basic_consume("orders", work)
        lab.wait_until(lambda: len(spells) == count, 30)
    busy = sum(end - start for start, end in spells) / (spells[-1][1] - spells[0][0])
    if busy < 0.8:
        raise WrongError(
            f"{call} gave {prefetch}, and the consumer was busy {busy:.0%} of the time."
        )
    return (
        f"With a prefetch of {prefetch}, the consumer was busy {busy:.0%} of the time."
    )


def start_service(lab: Lab, answer: Answer) -> str:
    wanted = {"videos": 1, "emails": 50}
    for queue in wanted:
        declare(lab, queue)
        send(lab, queue, orders(80))

    def held() -> dict[str, int]:
        return {queue: lab.counts(queue).unacked for queue in wanted}

    with lab.connect() as connection:
        answer(connection, lambda *_delivery: None)
        eventually(lab, "Of 80 in each queue, the service holds:", held, wanted)
        expect("A moment later, it holds:", held(), wanted)
    return "Each queue has the limit that suits its work."
