import numbers
import time
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError, declare, expect
from labsupport.measuring.strategies import Trial, by_strategy
from labsupport.measuring.throughput import counted_queue
from labsupport.messaging import ConfirmedPublisher


def window_for(lab: Lab, answer: Answer) -> str:
    """The verdict rests on window / RTT, which holds on any machine."""
    windows = []
    for rate, rtt_ms in (300, 80), (2000, 50), (100, 200), (5000, 4):
        window, needed = answer(rate, rtt_ms), rate * rtt_ms // 1000
        if window is None:
            raise WrongError("You returned nothing. Return the window.")
        gave = f"window_for({rate}, {rtt_ms}) gave {window!r}"
        if not isinstance(window, numbers.Integral) or window < 1:
            raise WrongError(f"{gave}. A window is a whole number, 1 or more.")
        if int(window) > 3 * needed + 1:  # Rounding a float up can add one.
            raise WrongError(f"{gave}. Over {3 * needed} only adds latency and risk.")
        if window <= needed:
            reached = int(_rate_with(lab, int(window), rtt_ms))
            why = "leaves no time for the broker" if window == needed else "is too few"
            raise WrongError(
                f"{gave}, which reached {reached:,} messages a second. "
                f"On any machine, that many in each round trip {why}."
            )
        windows.append(int(window))
    return (
        "All four windows are above the formula's minimum, and within three times it. "
        f"For 300 a second at 80 ms you chose {windows[0]}, which reached "
        f"{_rate_with(lab, windows[0], 80):,.0f} on this machine just now."
    )


def _rate_with(lab: Lab, window: int, rtt_ms: int) -> float:
    trial, count = Trial("asynchronous", "classic", 100, 1, window, True, 0), 5 * window
    with counted_queue(lab.address, trial.queue, count):
        seconds, _ = by_strategy(lab.link(rtt_ms, record=False).address, trial, count)
    return count / seconds


def confirmed_rate(lab: Lab, answer: Answer) -> str:
    declare(lab, "timed")
    # The small window puts most of the time into publish(), the large one into flush().
    for count, rtt_ms, window in (40, 100, 8), (12, 250, 100):
        link = lab.link(rtt_ms)
        with ConfirmedPublisher(link.url, window=window) as publisher:
            start = time.perf_counter()
            claimed: Any = answer(publisher, count)
            whole_call = time.perf_counter() - start
            unanswered = publisher.counters["pending"]
            publisher.flush()
        if claimed is None:
            raise WrongError("You returned nothing. Return the rate.")
        if not isinstance(claimed, numbers.Real):
            raise WrongError(f"You returned {claimed!r}. Return the rate as a number.")
        expect("Messages in the queue 'timed':", len(lab.take("timed")), count)
        if unanswered:
            raise WrongError("You returned while messages were still unconfirmed.")

        # An honest clock runs for longer than the wire is busy, and less than the call.
        frames = link.frames("Basic.Publish", "Basic.Ack")
        on_the_wire = max(frame.arrived or 0 for frame in frames) - frames[0].sent
        measured = f"You measured {float(claimed):,.2f} a second, but"
        if float(claimed) > 1.1 * count / on_the_wire + 1:
            raise WrongError(
                f"{measured} the last of {count} confirms came {on_the_wire:.2f} s "
                "after the first publish. Your clock missed some of that. "
                "Both publish() and flush() can wait."
            )
        if not float(claimed) >= int(0.9 * count / whole_call):
            raise WrongError(
                f"{measured} your whole call took only {whole_call:.2f} s "
                f"for {count} messages."
            )
    return "On both links, your rate fits the time from first publish to last confirm."
