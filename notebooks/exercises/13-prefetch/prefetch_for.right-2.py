def prefetch_for(work_ms, rtt_ms):
    prefetch = 1
    while (prefetch - 1) * work_ms < rtt_ms:
        prefetch *= 2
    return prefetch
