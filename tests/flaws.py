"""Each program in programs/ with each of its flaws, the drill that must fail, and the cause."""

import sys
from pathlib import Path
from typing import NamedTuple

from labsupport import crashtest

PROGRAMS = Path(__file__).parent / "programs"


class Case(NamedTuple):
    program: str
    flaw: str = ""
    drill: str = ""
    cause: str = ""

    def __str__(self):
        return f"{Path(self.program).stem}-{self.flaw or 'sound'}"

    def command(self, store):
        runner = "node" if self.program.endswith(".js") else sys.executable
        return [runner, str(PROGRAMS / self.program), str(store), self.flaw]

    def run(self, folder, **options):
        """Only the drill in question, unless the options say otherwise."""
        test = crashtest.consumer if "worker" in self.program else crashtest.publisher
        store = folder / "store"
        defaults = {"effects": f"cat '{store}'", "drills": self.drill, "say": lambda _: None}
        return test(self.command(store), **defaults | options)


SOUND = [
    Case(f"{client}_{role}.{'js' if client == 'node' else 'py'}")
    for role in ("worker", "checkout")
    for client in ("pika", "aio", "node")
]
FLAWED = [
    Case("pika_worker.py", "no-prefetch", "backlog", "no prefetch"),
    Case("pika_worker.py", "auto-ack", "kill", "auto-ack"),
    Case("pika_worker.py", "marks-first", "kill", "a redelivery skipped"),
    Case("pika_worker.py", "early-ack", "kill-at-ack", "an ack without the work"),
    Case("pika_worker.py", "acks-in-finally", "sigterm", "an ack without the work"),
    Case("pika_worker.py", "ignores-sigterm", "sigterm", "it does not end on SIGTERM"),
    Case("pika_worker.py", "not-idempotent", "cut-at-ack", "not idempotent"),
    Case("pika_worker.py", "never-reconnects", "cut-at-ack", "it never came back"),
    Case("pika_worker.py", "remembers-in-memory", "duplicate", "not idempotent"),
    Case("pika_worker.py", "transient-queue", "restart", "a queue that does not last"),
    Case("pika_worker.py", "ignores-cancel", "cancel", "it never came back"),
    Case("pika_worker.py", "requeues-poison", "poison", "a requeue loop"),
    Case("pika_worker.py", "retries-for-ever", "poison", "a requeue loop"),
    Case("pika_worker.py", "crashes-on-poison", "poison", "a crash loop"),
    Case("pika_worker.py", "keeps-poison", "poison", "a message never settled"),
    Case("aio_worker.py", "auto-ack", "kill", "auto-ack"),
    Case("aio_worker.py", "early-ack", "kill-at-ack", "an ack without the work"),
    Case("aio_worker.py", "looks-up-first", "duplicate", "not idempotent"),
    Case("aio_worker.py", "ignores-cancel", "cancel", "it never came back"),
    Case("aio_worker.py", "requeues-poison", "poison", "a requeue loop"),
    Case("node_worker.js", "no-prefetch", "backlog", "no prefetch"),
    Case("node_worker.js", "auto-ack", "kill", "auto-ack"),
    Case("node_worker.js", "early-ack", "kill-at-ack", "an ack without the work"),
    Case("node_worker.js", "not-idempotent", "duplicate", "not idempotent"),
    Case("node_worker.js", "never-reconnects", "restart", "it never came back"),
    Case("node_worker.js", "ignores-cancel", "cancel", "it never came back"),
    Case("node_worker.js", "requeues-poison", "poison", "a requeue loop"),
    Case("pika_checkout.py", "no-confirms", "cut-at-publish", "no confirms"),
    Case("pika_checkout.py", "yes-when-unknown", "cut-at-publish", "a yes without a confirm"),
    Case("pika_checkout.py", "never-reconnects", "cut-at-publish", "it never came back"),
    Case("pika_checkout.py", "new-message-id", "cut-at-confirm", "a resend under a new ID"),
    Case("pika_checkout.py", "new-order-id", "cut-at-confirm", "a resend under a new ID"),
    Case("pika_checkout.py", "yes-first", "kill", "a yes without a confirm"),
    Case("pika_checkout.py", "not-mandatory", "unroutable", "not mandatory"),
    Case("pika_checkout.py", "reuses-ids", "unroutable", "not mandatory"),
    Case("pika_checkout.py", "ignores-returns", "unroutable", "a return ignored"),
    Case("pika_checkout.py", "ignores-nacks", "full-queue", "a nack ignored"),
    Case("pika_checkout.py", "drops-head", "full-queue", "the queue dropped it"),
    Case("pika_checkout.py", "transient", "broker-kill", "transient messages"),
    Case("aio_checkout.py", "ignores-returns", "unroutable", "a return ignored"),
    Case("aio_checkout.py", "transient", "broker-kill", "transient messages"),
    Case("node_checkout.js", "not-mandatory", "unroutable", "not mandatory"),
    Case("node_checkout.js", "ignores-nacks", "full-queue", "a nack ignored"),
]
