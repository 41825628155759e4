def queue_for(customer, queues):
    return queues[int(customer.split("-")[1]) % len(queues)]
