from labsupport.course import capstone


def handle(db, delivery):
    with db:
        if db.execute(
            "INSERT OR IGNORE INTO handled VALUES (?)", (delivery.id,)
        ).rowcount:
            capstone.charge(db, delivery)
