def mend_shipping(channel):
    # A dead letter keeps the routing key that it was published with.
    channel.queue_bind("parked", "failed", routing_key="order.paid")
