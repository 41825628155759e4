def repair_walk_in(shop):
    shop.seed = 3

    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            try:
                charge(properties.message_id, body)
            except ValueError:
                channel.basic_reject(method.delivery_tag, requeue=False)
            else:
                channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
