# Refused with: started again. Parcels: observed: 0
import json
import time

import pika


def pack_orders(url, db):
    def on_order(channel, method, properties, body):
        try:
            order = json.loads(body)
        except ValueError:
            channel.basic_reject(method.delivery_tag, requeue=False)
            return
        with db:
            mark = db.execute("INSERT OR IGNORE INTO handled VALUES (:id)", order)
        if mark.rowcount:
            with db:
                db.execute("INSERT INTO parcels VALUES (:id)", order)
                time.sleep(0.02)
        channel.basic_ack(method.delivery_tag)

    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("packing", on_order)
    channel.start_consuming()
