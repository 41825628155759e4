"""The publisher's memory over a long run, and how true the faulty link's delay is."""

import re
import statistics
import time
from pathlib import Path

import labsupport
from labsupport.broker.address import Address
from labsupport.broker.discovery import borrowed_broker
from labsupport.broker.handshake import brief_channel
from labsupport.experiments.strategies import QUEUE
from labsupport.experiments.throughput import counted_queue


def peak_mib(url: str, count: int) -> float:
    """Runs in a worker. Linux only: getrusage would count the parent's peak too."""
    with labsupport.ConfirmedPublisher(url) as publisher:
        for number in range(count):
            publisher.publish("", QUEUE, b"%100d" % number)
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def round_trip_ms(address: Address) -> float:
    with brief_channel(address) as channel:
        times = []
        for _ in range(60):
            start = time.perf_counter()
            channel.basic_qos(prefetch_count=1)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> None:
    with borrowed_broker(), labsupport.open_lab("limits") as lab:
        for count in (100_000, 1_000_000):
            with counted_queue(lab.address, "classic", count):
                peak = lab.worker(peak_mib, lab.url, count).join(600)
            print(f"{count:,} messages: {peak:.1f} MiB at the peak")
        direct = round_trip_ms(lab.address)
        for rtt_ms in (0, 5, 20, 100):
            added = round_trip_ms(lab.link(rtt_ms).address) - direct
            print(f"a link of {rtt_ms} ms adds {added:.2f} ms")
        runs = labsupport.measure(
            lab,
            strategy="ConfirmedPublisher",
            queue="classic",
            window=[100, 1000],
            rtt_ms=[0, 5, 100],
        )
        print(labsupport.summary(runs, "window", "rtt_ms"))


if __name__ == "__main__":
    main()
