# Refused with: It would hoard
def prefetch_for(work_ms, rtt_ms):
    return 10_000
