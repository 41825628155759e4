# Refused with: after a commit, and another took over. Applied: observed: [1, 1, 2]
LAST = "SELECT coalesce(max(version), 0) FROM baskets WHERE basket = ?"
KEEP = "INSERT OR IGNORE INTO early VALUES (?, ?, ?)"
FIND = "SELECT edit FROM early WHERE basket = ? AND version = ?"
MARK = "INSERT OR REPLACE INTO baskets VALUES (?, ?)"


def on_edit(db, basket, version, edit, apply):
    (last,) = db.execute(LAST, (basket,)).fetchone()
    with db:
        db.execute(KEEP, (basket, version, edit))
    while row := db.execute(FIND, (basket, last + 1)).fetchone():
        with db:
            apply(basket, row[0])
        last += 1
        with db:
            db.execute(MARK, (basket, last))
