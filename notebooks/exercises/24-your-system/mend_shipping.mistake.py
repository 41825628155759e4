# Refused with: was rejected from 'shipping'. Orders in 'parked': observed: 0
def mend_shipping(channel):
    channel.queue_bind("parked", "failed", routing_key="order.*")
