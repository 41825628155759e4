import json

import pika


def repair_4(shop):
    # The messages were transient. Making the queue a quorum queue would work too.
    def send(channel, order):
        properties = pika.BasicProperties(
            message_id=f"order-{order['number']}", delivery_mode=2
        )
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
