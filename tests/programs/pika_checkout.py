"""A publisher in plain pika, sound unless a flaw is named: pika_checkout.py STORE [FLAW]"""

import contextlib
import itertools
import json
import os
import sys
import time
import uuid
import warnings

import pika
from pika.exceptions import AMQPError, NackError, UnroutableError
from store import Store

warnings.simplefilter("ignore", DeprecationWarning)
store, flaw = Store(sys.argv[1]), "".join(sys.argv[2:])
IGNORED = {"ignores-nacks": NackError, "ignores-returns": UnroutableError}.get(flaw, ())
IS_MANDATORY = flaw not in ("not-mandatory", "reuses-ids")
channel = None


def connect():
    channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
    limit = {"x-max-length": 100_000} if flaw == "drops-head" else {}
    channel.queue_declare("orders", durable=True, arguments=limit)
    if flaw == "commits":
        channel.tx_select()
    elif flaw != "no-confirms":
        channel.confirm_delivery()
    return channel


def publish(id, cents):
    """Returns the ID that went, or None if it gave up."""
    global channel
    for _ in range(5):
        id = uuid.uuid4().hex if flaw == "new-order-id" else id
        message_id = uuid.uuid4().hex if flaw == "new-message-id" else id
        mode = 1 if flaw == "transient" else 2
        properties = pika.BasicProperties(message_id=message_id, delivery_mode=mode)
        body = json.dumps({"id": id, "cents": cents})
        try:
            channel = channel if channel and channel.is_open else connect()
            with contextlib.suppress(IGNORED):
                channel.basic_publish("", "orders", body, properties, IS_MANDATORY)
            if flaw == "commits":
                channel.tx_commit()
            return id
        except (NackError, UnroutableError):
            time.sleep(0.1)
        except (AMQPError, OSError):
            if flaw == "yes-when-unknown":
                return id
            time.sleep(3600 if flaw == "never-reconnects" else 0.1)
    return None


for cents in itertools.count(100):
    id = str(cents) if flaw == "reuses-ids" else uuid.uuid4().hex
    if flaw == "reuses-ids" and cents == 110:
        break
    if flaw == "yes-first":
        store.add(id)
        while not publish(id, cents):
            pass
    elif sent := publish(id, cents):
        store.add(sent)
    time.sleep(0.01)
