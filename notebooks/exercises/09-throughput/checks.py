import time

from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError, declare, expect
from labsupport.measuring.throughput import measure
from labsupport.messaging import ConfirmedPublisher


def window_for(lab: Lab, answer: Answer) -> str:
    rate, rtt_ms = 300, 80
    window, call = answer(rate, rtt_ms), f"window_for({rate}, {rtt_ms})"
    if window > (most := 3 * rate * rtt_ms // 1000):
        raise WrongError(
            f"{call} gave {window}. Over {most} only adds latency and risk."
        )
    runs = measure(
        lab, strategy="asynchronous", queue="classic", window=window, rtt_ms=rtt_ms
    )
    if (best := runs["rate"].max()) < rate:
        raise WrongError(
            f"{call} gave {window}, which reached {best:.0f} messages a second."
        )
    return (
        f"A window of {window} reached {best:.0f} a second, where {rate} were needed."
    )


def confirmed_rate(lab: Lab, answer: Answer) -> str:
    count, rtt = 200, 0.1
    declare(lab, "timed")
    with ConfirmedPublisher(lab.link(rtt * 1000).url) as publisher:
        start = time.perf_counter()
        claimed = answer(publisher, count)
        slowest = count / (time.perf_counter() - start)
    expect("Messages in the queue 'timed':", lab.counts("timed").ready, count)
    if not 0.9 * slowest <= claimed <= count / rtt:
        raise WrongError(
            f"You measured {claimed:,.0f} a second. {count} messages over a round "
            f"trip of {rtt} s allow {count / rtt:,.0f} at most, "
            f"and your whole call ran at {slowest:,.0f}."
        )
    return "Your clock ran until the last confirm."
