import json
import time

import pika

PACK = """INSERT INTO parcels SELECT :id
    WHERE NOT EXISTS (SELECT 1 FROM parcels WHERE order_id = :id)"""


def pack_orders(url, db):
    def on_order(channel, method, properties, body):
        try:
            with db:
                db.execute(PACK, json.loads(body))
        except ValueError:
            channel.basic_nack(method.delivery_tag, requeue=False)
        else:
            channel.basic_ack(method.delivery_tag)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("packing", on_order)
        while channel.is_open:
            time.sleep(0.1)
