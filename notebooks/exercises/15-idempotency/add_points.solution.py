def add_points(db, message_id, customer, points):
    with db:
        if db.execute(
            "INSERT OR IGNORE INTO handled VALUES (?)", (message_id,)
        ).rowcount:
            update = "UPDATE accounts SET points = points + ? WHERE customer = ?"
            db.execute(update, (points, customer))
