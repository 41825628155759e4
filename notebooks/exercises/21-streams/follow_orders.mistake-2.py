# Refused with: The first order that you handled: observed: 'order 250'
def follow_orders(channel, handle):
    def on_order(channel, method, properties, body):
        handle(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("history", on_order, arguments={"x-stream-offset": "last"})
