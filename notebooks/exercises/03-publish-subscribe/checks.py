import contextlib
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    eventually,
    expect,
    open_channel,
    orders,
    send,
)
from labsupport.waiting import WaitTimeoutError

# No check can outlast every limit, so these are read from the broker.
LIMITS = {
    "x-max-length": "it misses orders once it is full",
    "x-max-length-bytes": "it misses orders once it is full",
    "x-message-ttl": "it drops an order that has waited too long",
    "x-expires": "it is deleted, with its orders, when it has been idle too long",
}


def _open_shop(lab: Lab) -> None:
    with open_channel(lab, "warehouse") as channel:
        channel.exchange_declare("orders", "fanout", durable=True)
        channel.queue_bind("warehouse", "orders")


def _listed(lab: Lab, kind: str) -> dict[str, Any]:
    return {each["name"]: each for each in lab.broker.api.get(kind, lab.address.vhost)}


def _may_vanish(queue: dict[str, Any]) -> bool:
    expires = "x-expires" in queue["arguments"]
    return bool(queue["exclusive"] or queue["auto_delete"] or expires)


def add_loyalty(lab: Lab, answer: Answer) -> str:
    _open_shop(lab)
    with open_channel(lab) as channel:
        answer(channel)
        queue = _listed(lab, "queues").get("loyalty")
    if not queue:
        raise WrongError("There is no queue named 'loyalty'.")
    if queue["exclusive"]:
        raise WrongError("The queue 'loyalty' went away with your connection.")
    for limit, harm in LIMITS.items():
        if limit in queue["arguments"]:
            raise WrongError(f"The queue 'loyalty' has an {limit}, so {harm}.")

    with open_channel(lab) as last_night:
        last_night.basic_qos(prefetch_count=1)
        last_night.basic_consume("loyalty", lambda *delivery: None)
    if queue["auto_delete"]:
        lab.wait_until(lambda: "loyalty" not in _listed(lab, "queues"))
        raise WrongError(
            "The queue 'loyalty' was deleted when the first night's consumer left, "
            "so nothing collects the next day's orders."
        )

    send(lab, "", orders(3), "orders")
    for name in ("loyalty", "warehouse"):
        expect(f"Waiting in {name!r} by nightfall:", lab.drain(name), orders(3))
    if not queue["durable"]:
        raise WrongError("The queue 'loyalty' is not durable, so a restart removes it.")
    return "The queue outlasted one night's run, and kept the orders for the next."


def start_screen(lab: Lab, answer: Answer) -> str:
    _open_shop(lab)
    before = {kind: set(_listed(lab, kind)) for kind in ("queues", "exchanges")}
    sent = orders(30)
    shown: list[list[Any]] = [[], []]

    def added(kind: str) -> dict[str, Any]:
        return {k: v for k, v in _listed(lab, kind).items() if k not in before[kind]}

    with open_channel(lab) as first, open_channel(lab) as second:
        answer(first, shown[0].append)
        answer(second, shown[1].append)
        # With one queue between them, there is no second copy to wait for.
        copies = len(sent) * (2 if len(added("queues")) > 1 else 1)
        send(lab, "", sent, "orders")
        with contextlib.suppress(WaitTimeoutError):
            lab.wait_until(lambda: sum(map(len, shown)) >= copies, PATIENCE)
    expect("Orders left for the warehouse:", len(lab.drain("warehouse")), len(sent))
    counts = list(map(len, shown))
    expect(f"Of {len(sent)} orders, two screens showed:", counts, [len(sent)] * 2)
    for screen in shown:
        texts = [each.decode() if isinstance(each, bytes) else each for each in screen]
        expect("What a screen showed:", texts, sent)

    left = "left behind after the screens went off:"
    staying = [name for name, each in added("queues").items() if not _may_vanish(each)]
    expect(f"Queues {left}", staying, [])
    eventually(lab, f"Queues {left}", lambda: list(added("queues")), [])
    eventually(lab, f"Exchanges {left}", lambda: list(added("exchanges")), [])
    return "Both screens showed every order, and left nothing behind."
