# Refused with: had been discarded. You handled: observed: [7,
def resume(channel, stored, handle, alarm):
    is_first = True

    def on_order(channel, method, properties, body):
        nonlocal is_first
        offset = properties.headers["x-stream-offset"]
        if not is_first:
            handle(body)
        elif offset != stored:
            alarm()
        is_first = False
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("recent", on_order, arguments={"x-stream-offset": stored})
