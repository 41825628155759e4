import itertools
from collections.abc import Callable

from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError, open_channel
from labsupport.messaging import ConfirmedPublisher

Wants = Callable[[list[str]], bool]


def _expect(lab: Lab, exchange: str, keys: list[str], wants: dict[str, Wants]) -> None:
    """Publish every key, and name the first that a queue lacks or should not have."""
    with ConfirmedPublisher(lab.url) as publisher:
        for key in keys:
            publisher.publish(exchange, key, key)
        if (report := publisher.flush()).unknown:
            raise WrongError(f"Publishing to {exchange!r}: {report.failures[0].reason}")
    for queue, is_wanted in wants.items():
        received = set(lab.drain(queue))
        for key in keys:
            if is_wanted(key.split(".")) and key not in received:
                raise WrongError(f"The key {key!r} did not reach {queue!r}.")
            if key in received and not is_wanted(key.split(".")):
                raise WrongError(f"The key {key!r} reached {queue!r}, and should not.")


def bind_pager(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, "pager") as channel:
        channel.exchange_declare("logs", "topic")
        answer(channel)
    heads = ["pay.", "order.pay.", "", "order.pay.card.", "error.", "sub." * 40]
    levels = ["error", "critical", "info", "warning", "errors", "uncritical"]
    tails = ["", ".resolved", ".page.info"]
    keys = [h + level + t for t, h, level in itertools.product(tails, heads, levels)]
    _expect(lab, "logs", keys, {"pager": lambda w: w[-1] in ("error", "critical")})
    return f"Of {len(keys)} keys, the pager got just those that end in the two words."


def declare_subscribers(lab: Lab, answer: Answer) -> str:
    with open_channel(lab) as channel:
        channel.exchange_declare("events", "topic")
        answer(channel)
    events = itertools.product(
        ["", ".card", ".card.visa", ".eu", ".order.paid", ".refund"],
        ["eu", "us", "antarctica"],
        ["order", "refund", "invoice"],
        ["paid", "refund", "sent"],
    )
    keys = [f"{region}.{thing}.{verb}{tail}" for tail, region, thing, verb in events]
    wants: dict[str, Wants] = {
        "eu-audit": lambda words: words[0] == "eu",
        "fulfilment": lambda words: words[1:3] == ["order", "paid"],
        "refunds": lambda words: words[1] == "refund",
    }
    _expect(lab, "events", keys, wants)
    return f"Of {len(keys)} events, each subscriber got its own and no others."
