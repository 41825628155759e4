from labsupport import faults
from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    declare,
    expect,
    orders,
    run_on_channel,
    send,
)


def publish_one(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders")
    declare(lab, "full", {"x-max-length": 0, "x-overflow": "reject-publish"})
    cases = {
        "a healthy queue": ("", "orders", "confirmed"),
        "a key that matches no queue": ("", "odrers", "returned"),
        "a full queue that rejects": ("", "full", "nacked"),
        "a missing exchange": ("no-such", "orders", "unknown"),
    }
    for case, (exchange, key, outcome) in cases.items():
        with (
            faults.ignoring(faults.closed_with(404, clue="no-such")),
            lab.connect() as connection,
        ):
            expect(
                f"For {case}, you returned:",
                answer(connection, exchange, key, case),
                outcome,
            )
    expect("The queue 'orders' holds:", lab.drain("orders"), ["a healthy queue"])
    return "All four outcomes, each by its right name."


def declare_gift_wrap(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)
    report = send(lab, "gift-wrap", orders(8))
    expect("After 8 orders, the queue holds:", lab.drain("gift-wrap"), orders(5))
    expect("Nacks that the publisher got:", report.nacked, 3)
    return "Five were kept, and the publisher heard about the other three."
