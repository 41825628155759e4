# Refused with: commits, and got the order again. The order was charged 2 times
from labsupport.course import capstone


def handle(db, delivery):
    query = "SELECT 1 FROM handled WHERE message_id = ?"
    if db.execute(query, (delivery.id,)).fetchone():
        return
    with db:
        capstone.charge(db, delivery)
    with db:
        db.execute("INSERT OR IGNORE INTO handled VALUES (?)", (delivery.id,))
