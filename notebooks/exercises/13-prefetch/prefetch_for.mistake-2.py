# Refused with: prefetch_for(1, 200) gave 10. That is
def prefetch_for(work_ms, rtt_ms):
    return 10
