# Refused with: Keep the prefetch at 100 or less
def follow_orders(channel, handle):
    def on_order(channel, method, properties, body):
        handle(body)

    channel.basic_qos(prefetch_count=1000)
    channel.basic_consume("history", on_order, arguments={"x-stream-offset": "first"})
