# Refused with: another took over. Points added: observed: {'ann': 0,
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    with db:
        is_new = db.execute(MARK, (message_id,)).rowcount
    if is_new:
        with db:
            db.execute(UPDATE, (points, customer))
