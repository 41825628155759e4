import functools

from labsupport.course.clinic import ORDERS, examine
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, expect


def _discharge(number: int, lab: Lab, answer: Answer, garbled: int = 0) -> str:
    evidence = examine(lab, number, answer)
    ledger = evidence.ledger
    wanted = {
        "processed": ORDERS - garbled,
        "processed twice": 0,
        "dead-lettered": garbled,
    }
    expect(
        f"Of {ORDERS} orders:", {column: ledger[column] for column in wanted}, wanted
    )
    expect("Still in the queue:", evidence.steps["payments has run"].total, 0)
    return "The same day again, and every order is accounted for."


repair_1 = functools.partial(_discharge, 1)
repair_2 = functools.partial(_discharge, 2)
repair_3 = functools.partial(_discharge, 3)
repair_4 = functools.partial(_discharge, 4)
repair_5 = functools.partial(_discharge, 5)
repair_6 = functools.partial(_discharge, 6, garbled=1)
