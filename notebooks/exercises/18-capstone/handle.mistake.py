# Refused with: Of 1,300 orders: observed:
from labsupport.course import capstone


def handle(db, delivery):
    with db:
        if not delivery.redelivered:
            capstone.charge(db, delivery)
