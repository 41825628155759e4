# Refused with: so the check stopped it. at line
import time


def repair_3(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            while not charge(properties.message_id, body):
                time.sleep(0.1)
            channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
