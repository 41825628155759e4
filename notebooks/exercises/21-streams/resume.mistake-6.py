# Refused with: and then no more came
def resume(channel, stored, handle, alarm):
    is_first = True

    def on_order(channel, method, properties, body):
        nonlocal is_first
        offset = properties.headers["x-stream-offset"]
        if is_first and offset > stored:
            alarm()
        is_first = False
        if offset > stored:
            handle(body)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("recent", on_order, arguments={"x-stream-offset": stored})
