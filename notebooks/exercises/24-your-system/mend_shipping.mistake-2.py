# Refused with: Nothing has been rejected yet
def mend_shipping(channel):
    channel.queue_bind("parked", "orders", routing_key="order.paid")
