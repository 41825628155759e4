# Refused with: gave 1, and the consumer was busy
def prefetch_for(work_ms, rtt_ms):
    return 1 + work_ms // rtt_ms
