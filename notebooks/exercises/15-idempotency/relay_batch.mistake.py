# Refused with: Left in the outbox: observed: []
import pika


def relay_batch(db, publisher):
    for (order,) in db.execute("SELECT order_id FROM outbox").fetchall():
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    publisher.flush()
    with db:
        db.execute("DELETE FROM outbox")
