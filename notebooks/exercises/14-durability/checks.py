from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    declare,
    eventually,
    expect,
    open_channel,
    orders,
    run_on_channel,
    send,
)


def send_durably(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer, orders(5))
    eventually(
        lab,
        "Orders in the queue before the restart:",
        lambda: lab.counts("orders").ready,
        5,
    )
    declare(lab, "orders", {"x-queue-type": "classic"})
    lab.nodes[0].stop()
    lab.nodes[0].start()
    expect("After the restart:", lab.drain("orders"), orders(5))
    return "All five were there in the morning."


def declare_offers(lab: Lab, answer: Answer) -> str:
    with open_channel(lab) as channel:
        answer(channel)
        channel.queue_delete("expired")
    send(lab, "offers", ["flash sale"])
    eventually(
        lab, "Offers still waiting after 5 s:", lambda: lab.counts("offers").ready, 0
    )
    declare(lab, "expired")
    eventually(
        lab, "Offers that reached 'expired':", lambda: lab.counts("expired").ready, 1
    )
    return "The dead letter waited until it had somewhere to go."


def declare_sales(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)
    report = send(lab, "", orders(5), "till", delivery_mode=1)
    expect("Of 5 sales, routed and confirmed:", report.confirmed, 5)
    lab.nodes[0].stop()
    lab.nodes[0].start()
    expect("After the restart:", lab.drain("sales"), orders(5))
    return "The queue kept what the till never asked it to."
