# Refused with: deleted before their confirms
import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    with db:
        db.execute("DELETE FROM outbox")
    for failure in publisher.flush().failures:
        with db:
            db.execute("INSERT INTO outbox VALUES (?)", (failure.message_id,))
