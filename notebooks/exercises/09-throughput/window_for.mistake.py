def window_for(rate, rtt_ms):
    return round(rate / rtt_ms)
