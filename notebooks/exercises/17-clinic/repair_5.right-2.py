import json


def repair_5(shop):
    # Go by what the order says, and not by its message ID.
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            try:
                charge(str(json.loads(body)["number"]), body)
            except ValueError:
                channel.basic_reject(method.delivery_tag, requeue=False)
            else:
                channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
