# Refused with: Calls of flush, for 6 rows: observed: 6
import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
        if publisher.flush().confirmed:
            with db:
                db.execute("DELETE FROM outbox WHERE order_id = ?", (order,))
