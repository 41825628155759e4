from labsupport.course import capstone


def handle(db, delivery):
    with db:
        db.execute("BEGIN IMMEDIATE")
        query = "SELECT 1 FROM handled WHERE message_id = ?"
        if db.execute(query, (delivery.id,)).fetchone():
            return
        capstone.charge(db, delivery)
        db.execute("INSERT INTO handled VALUES (?)", (delivery.id,))
