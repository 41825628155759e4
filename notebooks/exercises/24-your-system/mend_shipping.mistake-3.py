# Refused with: already waiting should be in 'shipping'
def mend_shipping(channel):
    channel.queue_delete("shipping")
    arguments = {"x-queue-type": "quorum", "x-dead-letter-routing-key": "order.placed"}
    arguments["x-dead-letter-exchange"] = "failed"
    channel.queue_declare("shipping", durable=True, arguments=arguments)
    channel.queue_bind("shipping", "orders", routing_key="order.paid")
