# Refused with: at the first attempt. The order was never charged
from labsupport.course import capstone


def handle(db, delivery):
    if db.execute("INSERT OR IGNORE INTO handled VALUES (?)", (delivery.id,)).rowcount:
        capstone.charge(db, delivery)
    db.commit()
