import time

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    eventually,
    expect,
    orders,
    run_on_channel,
    send,
)
from labsupport.messaging import ConfirmedPublisher


def declare_cooling_off(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)
    sent = time.monotonic()
    send(lab, "cooling-off", orders(1))
    eventually(
        lab, "Messages in 'ready' after 5 s:", lambda: lab.counts("ready").ready, 1
    )
    if (waited := time.monotonic() - sent) < 0.45:
        raise WrongError(
            f"The order was ready after {waited:.2f} s, and should wait for 0.5 s."
        )
    return "The order waited, with no code running."


def replay_parked(lab: Lab, answer: Answer) -> str:
    declare(lab, "parked")
    declare(lab, "orders", {"x-max-length": 3, "x-overflow": "reject-publish"})
    send(lab, "parked", orders(5))
    for moved, left in (orders(3), 2), (orders(5)[3:], 0):
        with ConfirmedPublisher(lab.url) as publisher:
            run_on_channel(lab, answer, publisher)
            publisher.flush()
        expect("With room for 3, 'orders' got:", lab.drain("orders"), moved)
        expect("Still parked:", lab.counts("parked").total, left)
    return "What did not fit stayed parked for the next try."
