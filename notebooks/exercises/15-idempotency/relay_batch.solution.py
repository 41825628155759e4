import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    failed = {failure.message_id for failure in publisher.flush().failures}
    with db:
        confirmed = [(order,) for order in orders if order not in failed]
        db.executemany("DELETE FROM outbox WHERE order_id = ?", confirmed)
