# Refused with: leaves no time for the broker
def window_for(rate, rtt_ms):
    return rate * rtt_ms // 1000
