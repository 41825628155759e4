# Refused with: order 2, and nothing had been discarded. Calls of alarm: observed: 1
def resume(channel, stored, handle, alarm):
    def on_order(channel, method, properties, body):
        nonlocal stored
        offset = properties.headers["x-stream-offset"]
        if offset != stored + 1:
            alarm()
        stored = offset
        handle(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("recent", on_order, arguments={"x-stream-offset": stored + 1})
