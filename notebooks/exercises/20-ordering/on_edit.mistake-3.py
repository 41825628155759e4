# Refused with: killed after an ack, and another took over. Applied: observed: [1]
LAST = "SELECT coalesce(max(version), 0) FROM baskets WHERE basket = ?"
MARK = "INSERT OR REPLACE INTO baskets VALUES (?, ?)"
early = {}


def on_edit(db, basket, version, edit, apply):
    early[basket, version] = edit
    with db:
        (last,) = db.execute(LAST, (basket,)).fetchone()
        while (basket, last + 1) in early:
            last += 1
            apply(basket, early.pop((basket, last)))
            db.execute(MARK, (basket, last))
