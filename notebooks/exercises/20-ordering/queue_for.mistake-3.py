# Refused with: Of 2 queues, 'changes-0' got
def queue_for(customer, queues):
    return queues[ord(customer[0]) % len(queues)]
