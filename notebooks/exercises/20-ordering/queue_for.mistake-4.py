# Refused with: Of 5 queues, 'changes-2' got
import zlib


def queue_for(customer, queues):
    return queues[zlib.crc32(customer.encode()) % 2]
