import math


def window_for(rate, rtt_ms):
    # Doubled, because the broker's own time lengthens every round trip.
    return math.ceil(2 * rate * rtt_ms / 1000)
