"""The publisher's and the consumer's memory over a long run, and how true the link's delay is."""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import labsupport
from benchmarks.backlog import QUEUES, fill
from labsupport.broker.address import Address
from labsupport.broker.discovery import borrowed_broker
from labsupport.broker.handshake import brief_channel
from labsupport.measuring.strategies import QUEUE
from labsupport.measuring.throughput import counted_queue
from labsupport.waiting import poll


def publish_all(url: str, size: int, count: int) -> None:
    with labsupport.ConfirmedPublisher(url) as publisher:
        for number in range(count):
            publisher.publish("", QUEUE, b"%*d" % (size, number))


def publish_to_nowhere(url: str, size: int, count: int) -> None:
    with labsupport.ConfirmedPublisher(url, on_outcome=lambda *_: None) as publisher:
        for number in range(count):
            publisher.publish("", "nowhere", b"%*d" % (size, number))


def fail_all(url: str, _size: int, count: int) -> None:
    def fail(_delivery: object) -> None:
        raise TimeoutError

    with labsupport.RetryingConsumer(url, QUEUES, fail, prefetch=200) as consumer:
        poll(lambda: consumer.counters["parked"] >= count, 600, lambda: str(consumer.counters))


def peak_mib(job: Callable[[str, int, int], None], url: str, size: int, count: int) -> float:
    """Runs in a worker. Linux only: getrusage would count the parent's peak too."""
    job(url, size, count)
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return round(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024, 1)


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
        for size, count in (100, 50_000), (100, 500_000), (65_536, 1_000), (65_536, 10_000):
            job = (lab.url, size, count)
            with counted_queue(lab.address, "classic", count):
                peaks = {"confirmed": lab.worker(peak_mib, publish_all, *job).join(600)}
            peaks["returned"] = lab.worker(peak_mib, publish_to_nowhere, *job).join(600)
            fill(lab, size, count)
            peaks["consumed and failed"] = lab.worker(peak_mib, fail_all, *job).join(600)
            print(f"{count:,} messages of {size:,} bytes, MiB at the peak: {peaks}", flush=True)
        lab.reset()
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
