# Refused with: gave 4, which reached
def window_for(rate, rtt_ms):
    return round(rate / rtt_ms)
