# Refused with: Left in the outbox: observed: ['order 5', 'order 6']
import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    with db:
        for order in orders[: publisher.flush().confirmed]:
            db.execute("DELETE FROM outbox WHERE order_id = ?", (order,))
