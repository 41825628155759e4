# Refused with: The same messages came again
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    with db:
        db.execute(MARK, (message_id,))
        db.execute(UPDATE, (points, customer))
