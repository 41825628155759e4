# Refused with: No queue took the order that came just after step 2, your queue_unbind
def make_quorum(channel, carry):
    channel.queue_declare("holding", durable=True)
    channel.queue_unbind("orders", "shop", "order.placed")
    channel.queue_bind("holding", "shop", "order.placed")
    carry("orders", "holding")
    channel.queue_delete("orders")

    channel.queue_declare("orders", durable=True, arguments={"x-queue-type": "quorum"})
    channel.queue_bind("orders", "shop", "order.placed")
    channel.queue_unbind("holding", "shop", "order.placed")
    carry("holding", "orders")
    channel.queue_delete("holding")
