from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    eventually,
    expect,
    open_channel,
    orders,
    run_on_channel,
    send,
)


def _open_shop(lab: Lab) -> None:
    with open_channel(lab, "warehouse") as channel:
        channel.exchange_declare("orders", "fanout", durable=True)
        channel.queue_bind("warehouse", "orders")


def add_loyalty(lab: Lab, answer: Answer) -> str:
    _open_shop(lab)
    run_on_channel(lab, answer)
    send(lab, "", orders(3), "orders")
    for queue in ("loyalty", "warehouse"):
        expect(f"Waiting in {queue!r} by nightfall:", lab.drain(queue), orders(3))
    return "The orders waited for the night shift."


def start_screen(lab: Lab, answer: Answer) -> str:
    _open_shop(lab)
    shown: list[list[bytes]] = [[], []]
    with open_channel(lab) as first, open_channel(lab) as second:
        answer(first, shown[0].append)
        answer(second, shown[1].append)
        send(lab, "", orders(4), "orders")
        eventually(
            lab,
            "Of 4 orders, two screens showed:",
            lambda: list(map(len, shown)),
            [4, 4],
        )

    def queues() -> list[str]:
        return [
            queue["name"] for queue in lab.broker.api.get("queues", lab.address.vhost)
        ]

    eventually(lab, "Queues left after the screens went off:", queues, ["warehouse"])
    return "Each screen had a queue of its own, and took it away again."
