# Refused with: still sick. Lost: order 3, 4, 5, 6.
def repair_2(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            charge(properties.message_id, body)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order, auto_ack=True)

    shop.consume = consume
