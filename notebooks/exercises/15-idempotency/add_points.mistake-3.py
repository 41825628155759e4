# Refused with: one overtook the other
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    if db.execute(
        "SELECT 1 FROM handled WHERE message_id = ?", (message_id,)
    ).fetchone():
        return
    with db:
        db.execute(MARK, (message_id,))
        db.execute(UPDATE, (points, customer))
