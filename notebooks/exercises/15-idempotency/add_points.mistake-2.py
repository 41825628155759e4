# Refused with: another took over. Points added: observed: {'ann': 20,
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    if db.execute(
        "SELECT 1 FROM handled WHERE message_id = ?", (message_id,)
    ).fetchone():
        return
    with db:
        db.execute(UPDATE, (points, customer))
    with db:
        db.execute(MARK, (message_id,))
