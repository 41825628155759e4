# Refused with: basic_qos needs an int
def prefetch_for(work_ms, rtt_ms):
    return 1 + rtt_ms / work_ms
