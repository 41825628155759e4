# Refused with: commits, and got the order again. The order was never charged
from labsupport.course import capstone


def handle(db, delivery):
    with db:
        is_new = db.execute(
            "INSERT OR IGNORE INTO handled VALUES (?)", (delivery.id,)
        ).rowcount
    if is_new:
        with db:
            capstone.charge(db, delivery)
