# Refused with: Your deletes were not committed
import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    for order in set(orders) - {f.message_id for f in publisher.flush().failures}:
        db.execute("DELETE FROM outbox WHERE order_id = ?", (order,))
