# Refused with: still sick. Still in the queue: order 3.
def repair_3(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            if charge(properties.message_id, body):
                channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=100)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
