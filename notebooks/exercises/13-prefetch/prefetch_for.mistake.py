# Refused with: prefetch_for(20, 100) gave 1. That is 20 ms of work
def prefetch_for(work_ms, rtt_ms):
    return 1 + work_ms // (rtt_ms or 1)
