# Refused with: Let the error through
import contextlib

from labsupport.course import capstone


def handle(db, delivery):
    with contextlib.suppress(Exception), db:
        if db.execute(
            "INSERT OR IGNORE INTO handled VALUES (?)", (delivery.id,)
        ).rowcount:
            capstone.charge(db, delivery)
