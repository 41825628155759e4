# Refused with: The link was cut at the first confirm
import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    failures = publisher.flush().failures
    with db:
        for order in set(orders) - {
            f.message_id for f in failures if f.outcome == "nacked"
        }:
            db.execute("DELETE FROM outbox WHERE order_id = ?", (order,))
