def repair_2(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            try:
                charge(properties.message_id, body)
                channel.basic_ack(method.delivery_tag)
            except ValueError:
                channel.basic_nack(method.delivery_tag, requeue=False)

        channel.basic_qos(prefetch_count=100)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
