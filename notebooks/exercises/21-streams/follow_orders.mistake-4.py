# Refused with: automatic acknowledgement not supported
def follow_orders(channel, handle):
    def on_order(channel, method, properties, body):
        handle(body)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume(
        "history", on_order, auto_ack=True, arguments={"x-stream-offset": "first"}
    )
