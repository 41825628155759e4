# Refused with: window_for(2000, 50) gave 50, which reached
def window_for(rate, rtt_ms):
    return 50
