import hashlib


def queue_for(customer, queues):
    digest = hashlib.sha256(customer.encode()).hexdigest()
    return sorted(queues)[int(digest, 16) % len(queues)]
