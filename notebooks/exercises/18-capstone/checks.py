import contextlib

from labsupport.course.capstone import Tally, storm
from labsupport.course.pipeline import open_database
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, expect
from labsupport.messaging import Delivery

ORDERS, DECLINED = 1300, 1


def _audit(tally: Tally) -> str:
    wanted = {
        "processed": ORDERS - DECLINED,
        "processed twice": 0,
        "dead-lettered": DECLINED,
        "lost": 0,
    }
    expect(
        f"Of {ORDERS:,} orders:", {name: tally.ledger[name] for name in wanted}, wanted
    )
    return (
        f"{sum(tally.faults.values())} faults, {tally.ledger['delivered again']} "
        "orders delivered again, none lost and none charged twice."
    )


def handle(lab: Lab, answer: Answer) -> str:
    # In the storm, a handler's own mistake would be retried and parked, out of sight.
    with contextlib.closing(open_database(lab.folder, "bank")) as db:
        answer(db, Delivery("order-1", {"order": 1}, 1, False))
        db.rollback()
        charges = db.execute("SELECT order_id FROM charges").fetchall()
    expect("Charges committed for one sound order:", len(charges), 1)
    return _audit(storm(lab, ORDERS, handler=answer))


def consume(lab: Lab, answer: Answer) -> str:
    return _audit(storm(lab, ORDERS, consumer=answer))
