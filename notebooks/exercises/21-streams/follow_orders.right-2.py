def follow_orders(channel, handle):
    def on_order(channel, method, properties, body):
        handle(body)
        if method.delivery_tag % 5 == 0:
            channel.basic_ack(method.delivery_tag, multiple=True)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("history", on_order, arguments={"x-stream-offset": 0})
