# Refused with: each in its own process, sent one customer's changes to different
given = {}


def queue_for(customer, queues):
    return queues[given.setdefault(customer, len(given)) % len(queues)]
