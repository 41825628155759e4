import re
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
    run_on_channel,
    send,
)

# A restart is slow, so each check first refuses whatever shows without one.


def _facts(lab: Lab, kind: str, name: str) -> dict[str, Any]:
    """Ask while the declarer is connected: the API fails on a queue that is going."""
    facts: dict[str, Any] = lab.broker.api.get(f"{kind}s", lab.address.vhost, name)
    if not facts:
        raise WrongError(f"There is no {kind} named {name!r}.")
    if facts.get("exclusive"):
        raise WrongError(f"{name!r} is exclusive, so it ends with your connection.")
    return facts


def _restart(lab: Lab) -> None:
    lab.nodes[0].stop()
    lab.nodes[0].start()


def send_durably(lab: Lab, answer: Answer) -> str:
    trial = ["a teapot", "two cups"]
    with open_channel(lab) as channel:
        answer(channel, list(trial))
        kind = _facts(lab, "queue", "orders")["type"]
    expect("The type of 'orders':", kind, "classic")
    expect("In the queue before any restart:", lab.drain("orders"), trial)

    run_on_channel(lab, answer, orders(5))
    eventually(lab, "Of 5 more, in the queue:", lambda: lab.counts("orders").ready, 5)
    _restart(lab)
    expect("After the restart:", lab.drain("orders"), orders(5))
    return "All five were there in the morning."


def declare_sales(lab: Lab, answer: Answer) -> str:
    with open_channel(lab) as channel:
        answer(channel)
        expect("The type of 'till':", _facts(lab, "exchange", "till")["type"], "fanout")
        is_stream = _facts(lab, "queue", "sales")["type"] == "stream"
    report = send(lab, "counter-1", orders(5), "till", delivery_mode=1)
    expect("Of 5 sales, routed and confirmed:", report.confirmed, 5)
    eventually(lab, "Of 5 sales, in the queue:", lambda: lab.counts("sales").ready, 5)
    _restart(lab)
    if is_stream:  # It counts as empty until it has read its files.
        lab.wait_for("sales", ready=5, timeout=60)
    expect("After the restart:", lab.drain("sales"), orders(5))
    return "The queue kept what the till never asked it to."


def _time_to_live(lab: Lab, queue: str) -> int | None:
    """In ms, as the broker has it. A stopwatch would measure the machine as well."""
    facts = _facts(lab, "queue", queue)
    limits = [facts["arguments"].get("x-message-ttl")]
    for policy in lab.broker.api.get("policies", lab.address.vhost):
        if re.search(policy["pattern"], queue):
            limits.append(policy["definition"].get("message-ttl"))
    return min((limit for limit in limits if limit is not None), default=None)


def declare_offers(lab: Lab, answer: Answer) -> str:
    with open_channel(lab) as channel:
        answer(channel)
        channel.queue_delete("expired")
        expect("An offer's time to live, in ms:", _time_to_live(lab, "offers"), 100)
    send(lab, "offers", ["flash sale"])
    lab.wait_for("offers", ready=0)
    declare(lab, "expired")
    kind = _facts(lab, "queue", "offers")["type"]
    eventually(
        lab,
        f"An offer ran out in your {kind} queue, and then 'expired' was declared. "
        "Offers that reached it:",
        lambda: min(lab.counts("expired").ready, 1),
        1,
    )
    return "The dead letter waited until it had somewhere to go."
