def mend_shipping(channel):
    channel.exchange_declare("unshipped", "fanout", durable=True)
    channel.exchange_bind("unshipped", "failed", routing_key="order.paid")
    channel.queue_bind("parked", "unshipped")
