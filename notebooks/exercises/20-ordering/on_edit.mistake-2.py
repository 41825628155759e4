# Refused with: came in the order [3, 2, 1]. Applied: observed: [1, 2]
LAST = "SELECT coalesce(max(version), 0) FROM baskets WHERE basket = ?"
KEEP = "INSERT OR IGNORE INTO early VALUES (?, ?, ?)"
FIND = "SELECT edit FROM early WHERE basket = ? AND version = ?"
MARK = "INSERT OR REPLACE INTO baskets VALUES (?, ?)"


def on_edit(db, basket, version, edit, apply):
    with db:
        (last,) = db.execute(LAST, (basket,)).fetchone()
        db.execute(KEEP, (basket, version, edit))
        if version == last + 1:
            apply(basket, edit)
            if row := db.execute(FIND, (basket, version + 1)).fetchone():
                apply(basket, row[0])
                version += 1
            db.execute(MARK, (basket, version))
