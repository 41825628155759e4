# Refused with: What you committed: observed: {'ann': 0, 'bob': 0}
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    if db.execute(MARK, (message_id,)).rowcount:
        db.execute(UPDATE, (points, customer))
