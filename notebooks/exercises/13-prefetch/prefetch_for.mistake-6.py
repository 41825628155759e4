# Refused with: Is a `return` missing?
def prefetch_for(work_ms, rtt_ms):
    print(2 + rtt_ms // work_ms)
