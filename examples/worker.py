"""A worker that charges each order once, and ends cleanly on SIGTERM or Ctrl-C.

    ./lab example worker

In production, with messaging/ beside this file and the cluster's URLs in AMQP_URL:

    python worker.py
"""

import logging
import os
import signal
import sqlite3

from messaging import Delivery, PermanentError, RetryingConsumer, RetryQueues

URLS = os.environ["AMQP_URL"].split()
QUEUES = RetryQueues("orders", delays=[1, 5, 25], max_length=100_000)  # As in checkout.py.

logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
logging.getLogger("pika").setLevel(logging.CRITICAL)
db = sqlite3.connect(os.getenv("CHARGES_DB", "charges.db"), timeout=30)
db.executescript("""
    CREATE TABLE IF NOT EXISTS handled (message_id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS charges (order_id TEXT, cents INTEGER)""")


def charge(delivery: Delivery) -> None:
    """Any other exception, such as a locked database, earns a retry."""
    cents = delivery.data["cents"]
    if type(cents) is not int or not 0 < cents < 10**9:
        raise PermanentError(f"cannot charge {cents!r:.40} cents")
    with db:  # The marker and the charge are one transaction, so a duplicate does nothing.
        is_new = db.execute("INSERT OR IGNORE INTO handled VALUES (?)", [delivery.id]).rowcount
        if is_new:
            db.execute("INSERT INTO charges VALUES (?, ?)", [delivery.id, cents])
    logging.info("%s %r", "Charged" if is_new else "Had charged", delivery.id)


consumer = RetryingConsumer(URLS, QUEUES, charge, required=["cents"])
for ending in signal.SIGTERM, signal.SIGINT:
    signal.signal(ending, lambda *_: consumer.stop())

QUEUES.declare_on(URLS)
logging.info("Waiting for orders.")
consumer.run()  # Returns once the order in hand is charged and acked.
logging.info("Stopped: %s", consumer.counters)
