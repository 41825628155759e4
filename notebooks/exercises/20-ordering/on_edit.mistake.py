# Refused with: came in the order [2, 1]. Applied: observed: [2]
LAST = "SELECT coalesce(max(version), 0) FROM baskets WHERE basket = ?"
MARK = "INSERT OR REPLACE INTO baskets VALUES (?, ?)"


def on_edit(db, basket, version, edit, apply):
    with db:
        if version > db.execute(LAST, (basket,)).fetchone()[0]:
            apply(basket, edit)
            db.execute(MARK, (basket, version))
