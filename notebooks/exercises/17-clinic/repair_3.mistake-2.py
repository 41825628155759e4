# Refused with: is garbled). Lost: order 3, 4, 5, 6.
def repair_3(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            charge(properties.message_id, body)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order, auto_ack=True)

    shop.consume = consume
