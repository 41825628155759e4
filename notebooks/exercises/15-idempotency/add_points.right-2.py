import contextlib
import sqlite3

UPDATE = "UPDATE accounts SET points = points + ? WHERE customer = ?"


def add_points(db, message_id, customer, points):
    with contextlib.suppress(sqlite3.IntegrityError), db:
        db.execute(UPDATE, (points, customer))
        db.execute("INSERT INTO handled VALUES (?)", (message_id,))
