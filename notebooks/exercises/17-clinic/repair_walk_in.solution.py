import json

import pika


def repair_walk_in(shop):
    shop.seed = 10

    # Rejected orders were sent on with a key that names no queue.
    def wire(channel):
        channel.exchange_declare("shop", "direct", durable=True)
        channel.queue_declare("failed", durable=True)
        arguments = {
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "failed",
        }
        channel.queue_declare("orders", durable=True, arguments=arguments)
        channel.queue_bind("orders", "shop", "order.placed")

    shop.wire = wire

    # Every order had the same message ID, so all but the first looked like repeats.
    def send(channel, order):
        properties = pika.BasicProperties(
            message_id=f"order-{order['number']}", delivery_mode=2
        )
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
