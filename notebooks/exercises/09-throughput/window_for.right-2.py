def window_for(rate, rtt_ms):
    # The smallest power of two that leaves a quarter to spare.
    window = 1
    while window / (rtt_ms / 1000) < 1.25 * rate:
        window *= 2
    return window
