import math


def prefetch_for(work_ms, rtt_ms):
    return math.ceil(1.5 * (1 + rtt_ms / work_ms))
