# Refused with: Two publishers, each in its own process
def queue_for(customer, queues):
    return queues[abs(hash(customer.encode())) % len(queues)]
