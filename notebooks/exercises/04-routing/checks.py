from collections.abc import Callable
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    expect,
    expect_routing,
    open_channel,
    run_on_channel,
    send,
)

COLOURS = ["orange", "black", "green"]


class _BusyChannel:
    """A channel in a shop that stays open: `trade` runs after each change of routes."""

    def __init__(self, channel: Any, trade: Callable[[str], None]) -> None:
        self._channel, self._trade = channel, trade

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._channel, name)
        if not name.endswith(("bind", "_delete")):
            return found

        def call_then_trade(*args: Any, **options: Any) -> Any:
            result = found(*args, **options)
            self._trade(f"came in just after your {name}")
            return result

        return call_then_trade


def move_green(lab: Lab, answer: Answer) -> str:
    sent: dict[str, str] = {}

    def trade(when: str) -> None:
        for colour in COLOURS:
            body = f"{colour} {len(sent) + 1}"
            sent[body] = f"An order for {colour} that {when}"
            send(lab, colour, body, "shop")

    with open_channel(lab, "north", "south") as channel:
        channel.exchange_declare("shop", "direct")
        for queue, key in ("north", "orange"), ("south", "black"), ("south", "green"):
            channel.queue_bind(queue, "shop", key)
        trade("was already waiting")
        answer(_BusyChannel(channel, trade))
    arrived = {*lab.drain("north"), *lab.drain("south")}
    wanted = {"north": ["orange", "green"], "south": ["black"]}
    expect_routing(lab, "shop", COLOURS, wanted)
    for body, order in sent.items():
        if body not in arrived:
            raise WrongError(f"{order} is in neither workshop's queue. It is lost.")
    return "Green now goes to the north alone, and no order was lost in the move."


def declare_shipping(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)
    others = ["jp", "tv", "es", "atlantis"]
    wanted = {"domestic": ["uk"], "europe": ["fr", "de"], "world": others}
    expect_routing(lab, "parcels", ["uk", "fr", "de", *others], wanted)
    exchange = lab.broker.api.get("exchanges", lab.address.vhost, "parcels")
    expect("The type of the exchange 'parcels':", exchange["type"], "direct")
    return "Each parcel reached one queue, even the one for Atlantis."
