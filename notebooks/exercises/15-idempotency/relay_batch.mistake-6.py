# Refused with: added a row during your flush
import pika


def relay_batch(db, publisher):
    orders = [order for (order,) in db.execute("SELECT order_id FROM outbox")]
    for order in orders:
        publisher.publish("", "orders", order, pika.BasicProperties(message_id=order))
    failed = [failure.message_id for failure in publisher.flush().failures]
    marks = ", ".join("?" * len(failed))
    with db:
        db.execute(f"DELETE FROM outbox WHERE order_id NOT IN ({marks})", failed)
