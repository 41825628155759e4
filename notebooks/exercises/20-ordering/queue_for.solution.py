import zlib


def queue_for(customer, queues):
    # Python salts hash() of a text afresh in each process. A checksum never changes.
    return queues[zlib.crc32(customer.encode()) % len(queues)]
