LAST = "SELECT coalesce(max(version), 0) FROM baskets WHERE basket = ?"
KEEP = "INSERT OR IGNORE INTO early VALUES (?, ?, ?)"
FIND = "SELECT edit FROM early WHERE basket = ? AND version = ?"
MARK = "INSERT OR REPLACE INTO baskets VALUES (?, ?)"


def on_edit(db, basket, version, edit, apply):
    with db:
        db.execute(KEEP, (basket, version, edit))
    while True:
        due = db.execute(LAST, (basket,)).fetchone()[0] + 1
        row = db.execute(FIND, (basket, due)).fetchone()
        if not row:
            return
        with db:
            apply(basket, row[0])
            db.execute(MARK, (basket, due))
