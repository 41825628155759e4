def repair_3(shop):
    # An order with nothing to pay was never acked, and held the only prefetch slot.
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            try:
                charge(properties.message_id, body)
            except ValueError:
                channel.basic_reject(method.delivery_tag, requeue=False)
            else:
                # True or False, the order is done.
                channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
