# Refused with: Of 5 queues, 'addresses.c' got
import zlib


def queue_for(customer, queues):
    return queues[zlib.crc32(customer.encode()) % 2]
