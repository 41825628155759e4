# Refused with: Queues left behind
def start_screen(channel, show):
    def on_order(channel, method, properties, body):
        show(body)

    name = channel.queue_declare("", durable=True).method.queue
    channel.queue_bind(name, "orders")
    channel.basic_consume(name, on_order, auto_ack=True)
