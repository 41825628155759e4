# Refused with: busy 60% of the time at best
def prefetch_for(work_ms, rtt_ms):
    return 1 + rtt_ms // work_ms
