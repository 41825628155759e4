import uuid


def start_screen(channel, show):
    def on_order(channel, method, properties, body):
        show(body)
        channel.basic_ack(method.delivery_tag)

    name = f"screen-{uuid.uuid4()}"
    channel.queue_declare(name, durable=True, auto_delete=True)
    channel.queue_bind(name, "orders")
    channel.basic_consume(name, on_order)
