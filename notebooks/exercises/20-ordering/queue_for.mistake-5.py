# Refused with: is not one of the queues
import zlib


def queue_for(customer, queues):
    return zlib.crc32(customer.encode()) % len(queues)
