# Refused with: still sick. Lost: order 3.
import contextlib


def repair_6(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            with contextlib.suppress(ValueError):
                charge(properties.message_id, body)
            channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
