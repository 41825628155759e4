# Refused with: different awards for Ann
MARK = "INSERT OR IGNORE INTO handled VALUES (?)"
READ = "SELECT points FROM accounts WHERE customer = ?"
WRITE = "UPDATE accounts SET points = ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    (balance,) = db.execute(READ, (customer,)).fetchone()
    with db:
        if db.execute(MARK, (message_id,)).rowcount:
            db.execute(WRITE, (balance + points, customer))
