UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    if db.execute(
        "SELECT 1 FROM handled WHERE message_id = ?", (message_id,)
    ).fetchone():
        return
    with db:  # The loser of a race raises here, and its update is rolled back.
        db.execute(UPDATE, (points, customer))
        db.execute("INSERT INTO handled VALUES (?)", (message_id,))
