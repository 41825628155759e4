# Refused with: Of 2 queues, 'addresses.a' got
def queue_for(customer, queues):
    return queues[ord(customer[0]) % len(queues)]
