MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    with db:
        if db.execute(MARK, (message_id,)).rowcount:
            db.execute(UPDATE, (points, customer))
