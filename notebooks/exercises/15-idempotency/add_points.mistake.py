# Refused with: observed: {'ann': 30, 'bob': 0}
def add_points(db, message_id, customer, points):
    with db:
        is_new = db.execute(
            "INSERT OR IGNORE INTO handled VALUES (?)", (message_id,)
        ).rowcount
    if is_new:
        with db:
            update = "UPDATE accounts SET points = points + ? WHERE customer = ?"
            db.execute(update, (points, customer))
