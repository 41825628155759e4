import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    with db:  # One transaction, so nothing is gone until the failures are back in.
        db.executemany("DELETE FROM outbox WHERE order_id = ?", [(o,) for o in orders])
        for failure in publisher.flush().failures:
            db.execute("INSERT INTO outbox VALUES (?)", (failure.message_id,))
