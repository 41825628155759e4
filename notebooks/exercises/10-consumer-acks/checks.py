from collections import Counter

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


def on_order(lab: Lab, answer: Answer) -> str:
    tries: Counter[str] = Counter()

    def pack(body: bytes) -> None:
        order = body.decode()
        tries[order] += 1
        if order == "garbled":
            raise ValueError(order)
        if order == "always slow" or (order == "slow once" and tries[order] == 1):
            raise TimeoutError(order)

    wanted = {"fine": 1, "slow once": 2, "garbled": 1, "always slow": 2, "last": 1}
    declare(
        lab,
        "orders",
        {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "rejected"},
    )
    send(lab, "orders", wanted)
    with open_channel(lab, "rejected") as channel:
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(
            "orders", lambda ch, method, _, body: answer(ch, method, body, pack)
        )
        eventually(lab, "Tries for each order:", lambda: dict(tries), wanted)
    expect("Left in the queue:", lab.drain("orders"), [])
    eventually(
        lab, "Orders rejected without requeue:", lambda: lab.counts("rejected").ready, 2
    )
    expect("They were:", lab.drain("rejected"), ["garbled", "always slow"])
    return "Passing failures got a second chance, and nothing looped."


def load_van(lab: Lab, answer: Answer) -> str:
    def break_down(_bodies: list[bytes]) -> None:
        raise OSError("flat tyre")

    def counts() -> dict[str, int]:
        now = lab.counts("orders")
        return {"ready": now.ready, "unacked": now.unacked}

    loaded: list[bytes] = []
    declare(lab, "orders")
    send(lab, "orders", orders(5))
    link = lab.link()
    with open_channel(lab, via=link) as channel:
        answer(channel, 3, break_down)
        eventually(
            lab, "After a failed load of 3 of 5:", counts, {"ready": 5, "unacked": 0}
        )
        answer(channel, 3, loaded.extend)
        eventually(
            lab, "After a good load of 3 of 5:", counts, {"ready": 2, "unacked": 0}
        )
    expect("The van got:", loaded, [order.encode() for order in orders(3)])
    sent = [
        frame.name for frame in link.frames("Basic.Ack", "Basic.Nack", "Basic.Reject")
    ]
    expect("The frames that settled the two loads:", sent, ["Basic.Nack", "Basic.Ack"])
    return "One frame for each van."
