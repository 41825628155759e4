def make_quorum(channel, carry):
    channel.queue_declare("holding", durable=True)
    channel.queue_bind("holding", "shop", "order.placed")
    # A queue needs no unbind if the other was bound before the carry.
    carry("orders", "holding")
    channel.queue_delete("orders")
    channel.queue_declare("orders", durable=True, arguments={"x-queue-type": "quorum"})
    channel.queue_bind("orders", "shop", "order.placed")
    carry("holding", "orders")
    channel.queue_delete("holding")
