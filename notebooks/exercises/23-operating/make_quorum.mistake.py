# Refused with: No queue took the order that came just after step 1, your queue_delete
def make_quorum(channel, carry):
    channel.queue_delete("orders")
    channel.queue_declare("orders", durable=True, arguments={"x-queue-type": "quorum"})
    channel.queue_bind("orders", "shop", "order.placed")
