# Refused with: raised ValueError
def repair_2(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            charge(properties.message_id, body)
            channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=100)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
