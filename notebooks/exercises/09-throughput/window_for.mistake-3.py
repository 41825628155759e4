# Refused with: Over 72 only adds latency and risk
def window_for(rate, rtt_ms):
    return 2 * rate * rtt_ms
