# Refused with: in the order [3, 1, 2]
LAST = "SELECT coalesce(max(version), 0) FROM baskets WHERE basket = ?"
KEEP = "INSERT OR IGNORE INTO early VALUES (?, ?, ?)"
FIND = "SELECT edit FROM early WHERE basket = ? AND version = ?"
MARK = "INSERT OR REPLACE INTO baskets VALUES (?, ?)"


def on_edit(db, basket, version, edit, apply):
    with db:
        (last,) = db.execute(LAST, (basket,)).fetchone()
        db.execute(KEEP, (basket, version, edit))
        if version != last + 1:
            return
        while row := db.execute(FIND, (basket, last + 1)).fetchone():
            apply(basket, row[0])
            last += 1
        db.execute(MARK, (basket, last))
        db.execute("DELETE FROM early WHERE basket = ?", (basket,))
