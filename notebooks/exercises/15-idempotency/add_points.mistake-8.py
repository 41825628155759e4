# Refused with: with its transaction still open
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    if not db.execute(MARK, (message_id,)).rowcount:
        return
    db.execute(UPDATE, (points, customer))
    db.commit()
