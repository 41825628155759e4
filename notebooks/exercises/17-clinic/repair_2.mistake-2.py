# Refused with: still sick. Lost: order 3.
def repair_2(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            channel.basic_ack(method.delivery_tag)
            charge(properties.message_id, body)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
