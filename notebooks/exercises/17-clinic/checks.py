import functools
import math
from collections import Counter
from dataclasses import replace

from labsupport.course import clinic
from labsupport.course.patients import CASES, HARD_DAY, Case, Day, case_of, faults_of
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError, expect, send


def _troubles(day: Day) -> str:
    told = {
        f"order {day.bad_network}'s confirm is cut": day.bad_network,
        "the broker restarts": day.restart,
        f"payments is killed during order {day.deploy}": day.deploy,
        f"order {day.voucher} is free": day.voucher,
        f"order {day.garbled} is garbled": day.garbled,
    }
    return ", ".join(trouble for trouble, happens in told.items() if happens)


def _require_health(lab: Lab, case: Case, otherwise: str) -> None:
    evidence = clinic.run_day(lab, case)
    ledger, letters = evidence.ledger, lab.events("dead-lettered")
    publishes = [frame for frame in evidence.frames if frame.name == "Basic.Publish"]
    modes = {
        frame.properties.message_id: frame.properties.delivery_mode or 1
        for frame in publishes
        if frame.connection == "checkout"
    }
    cents = {order["number"]: order["cents"] for order in clinic.orders_of(case.day)}
    charged = {event.id: event.details["cents"] for event in lab.events("processed")}
    parked, garbled = set(ledger.ids("dead-lettered")), {case.day.garbled}
    harms = {
        "Lost": ledger.ids("lost"),
        "Charged twice": ledger.ids("processed twice"),
        "Still in the queue": {event.id for event in lab.events("queued")},
        "Sound, but sent to failed": parked - garbled,
        "In failed twice": [
            n for n, k in Counter(e.id for e in letters).items() if k > 1
        ],
        "In failed without its ID or its persistence": {
            event.id
            for event in letters
            if event.details["mode"] < modes.get(event.details["message_id"], math.inf)
        },
        "Charged the wrong amount": [n for n in charged if charged[n] != cents.get(n)],
    }
    found = [
        f"  {harm}: order {', '.join(sorted(map(str, numbers)))}."
        for harm, numbers in harms.items()
        if numbers
    ]
    if ledger["lost"] and any(frame.connection == "payments" for frame in publishes):
        found.append(
            "  The link dropped as payments published a copy. Was it acked by then?"
        )
    if found:
        raise WrongError("\n".join([otherwise, *found]))
    send(lab, "order.cancelled", "a cancellation", exchange="shop")
    expect(
        "With the key order.cancelled, this reached orders:", lab.drain("orders"), []
    )


def _discharge(number: int, lab: Lab, answer: Answer) -> str:
    part = clinic.one_part(answer)
    case = replace(CASES[number], **part)
    _require_health(lab, case, "On the same day again, the shop is still sick.")
    # A restart is slow, and no consumer is running when it comes.
    day = replace(HARD_DAY, restart="consume" not in part and not case.day.restart)
    harder = f"a harder day ({_troubles(day)})"
    otherwise = f"That cures the complaint, but brings another fault on {harder}."
    _require_health(lab, replace(case, day=day), otherwise)
    return f"Every order is accounted for, on the same day and on {harder}."


repair_1 = functools.partial(_discharge, 1)
repair_2 = functools.partial(_discharge, 2)
repair_3 = functools.partial(_discharge, 3)
repair_4 = functools.partial(_discharge, 4)
repair_5 = functools.partial(_discharge, 5)
repair_6 = functools.partial(_discharge, 6)


def repair_walk_in(lab: Lab, answer: Answer) -> str:
    parts = clinic.set_by(answer)
    if type(seed := parts.pop("seed", None)) is not int:
        raise WrongError("Say which shop this is for: set shop.seed to a whole number.")
    if len(parts) not in (1, 2):
        raise WrongError(f"Replace one part or two, not {len(parts)}.")
    _require_health(
        lab,
        replace(case_of(seed), **parts),
        f"Shop {seed} is still sick. Run clinic.walk_in(lab, {seed}, repair_walk_in) "
        "to see the new evidence.",
    )
    if len(parts) > len(faults_of(seed)):
        raise WrongError("The shop is well, but one of the two parts was sound. Which?")
    return (
        f"With your {' and '.join(parts)}, shop {seed} accounts for every order. "
        "Another seed brings another shop."
    )
