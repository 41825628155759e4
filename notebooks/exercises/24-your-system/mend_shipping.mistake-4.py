# Refused with: was rejected from 'payments'
def mend_shipping(channel):
    channel.queue_unbind("parked", "failed", routing_key="order.placed")
    channel.queue_bind("parked", "failed", routing_key="order.paid")
