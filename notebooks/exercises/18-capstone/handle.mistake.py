# Refused with: sent an order again. The order was charged 2 times
from labsupport.course import capstone


def handle(db, delivery):
    with db:
        if not delivery.redelivered:
            capstone.charge(db, delivery)
