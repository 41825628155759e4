# Refused with: Your process ended, and another took over
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"
seen = set()


def add_points(db, message_id, customer, points):
    if message_id not in seen:
        with db:
            db.execute(UPDATE, (points, customer))
        seen.add(message_id)
