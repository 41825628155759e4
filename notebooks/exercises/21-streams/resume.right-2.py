def resume(channel, stored, handle, alarm):
    seen = []

    def on_order(channel, method, properties, body):
        offset = properties.headers["x-stream-offset"]
        if not seen and offset > stored:
            alarm()
        seen.append(offset)
        if offset > stored:
            handle(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=10)
    channel.basic_consume("recent", on_order, arguments={"x-stream-offset": "first"})
