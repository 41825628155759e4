# Refused with: observed: {'orders': 'classic'}
def make_quorum(channel, carry):
    channel.queue_declare("holding", durable=True)
    channel.queue_bind("holding", "shop", "order.placed")
    channel.queue_unbind("orders", "shop", "order.placed")
    carry("orders", "holding")
    channel.queue_delete("orders")

    channel.queue_declare("orders", durable=True)
    channel.queue_bind("orders", "shop", "order.placed")
    channel.queue_unbind("holding", "shop", "order.placed")
    carry("holding", "orders")
    channel.queue_delete("holding")
