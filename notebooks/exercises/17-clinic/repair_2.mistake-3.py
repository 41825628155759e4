# Refused with: is garbled). Still in the queue: order 4.
def repair_2(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            try:
                if charge(properties.message_id, body):
                    channel.basic_ack(method.delivery_tag)
            except ValueError:
                channel.basic_reject(method.delivery_tag, requeue=False)

        channel.basic_qos(prefetch_count=10)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
