from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    expect_routing,
    open_channel,
    run_on_channel,
)


def move_green(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, "north", "south") as channel:
        channel.exchange_declare("shop", "direct")
        for queue, key in ("north", "orange"), ("south", "black"), ("south", "green"):
            channel.queue_bind(queue, "shop", key)
        answer(channel)
    wanted = {"north": ["orange", "green"], "south": ["black"]}
    expect_routing(lab, "shop", ["orange", "black", "green"], wanted)
    return "Each green teapot is painted once, in the north."


def declare_shipping(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)
    wanted = {"domestic": ["uk"], "europe": ["fr", "de"], "world": ["jp", "tv"]}
    expect_routing(lab, "parcels", ["uk", "fr", "jp", "de", "tv"], wanted)
    return "Even the parcel for Tuvalu found a queue."
