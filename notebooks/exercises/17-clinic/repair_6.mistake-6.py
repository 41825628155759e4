# Refused with: In failed twice: order 3.
def repair_6(shop):
    def consume(channel, charge):
        def on_order(channel, method, properties, body):
            try:
                charge(properties.message_id, body)
            except ValueError:
                channel.basic_publish("", "failed", body, properties)
                channel.basic_reject(method.delivery_tag, requeue=False)
            else:
                channel.basic_ack(method.delivery_tag)

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order)

    shop.consume = consume
