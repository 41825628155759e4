# Refused with: observed: {'processed': 6, 'processed twice': 1,
import json
import uuid

import pika


def repair_5(shop):
    shop.send = lambda channel, order: channel.basic_publish(
        "shop",
        "order.placed",
        json.dumps(order),
        pika.BasicProperties(message_id=uuid.uuid4().hex),
    )
