def prefetch_for(work_ms, rtt_ms):
    return 1 + work_ms // rtt_ms
