# Refused with: had been discarded. Calls of alarm: observed: 0
def resume(channel, stored, handle, alarm):
    def on_order(channel, method, properties, body):
        handle(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("recent", on_order, arguments={"x-stream-offset": stored + 1})
