"""A consumer in aio-pika, with handlers side by side: aio_worker.py STORE [FLAW]"""

import asyncio
import json
import os
import sys

import aio_pika
from store import Store

store, flaw = Store(sys.argv[1]), "".join(sys.argv[2:])


async def handle(message):
    if flaw == "early-ack":
        await message.ack()
    try:
        id = json.loads(message.body)["id"]
    except ValueError:
        if flaw not in ("auto-ack", "early-ack"):
            await message.reject(requeue=flaw == "requeues-poison")
        return
    is_new = not store.has(id)
    await asyncio.sleep(0.02)
    if flaw == "looks-up-first":
        is_new and store.add(id)
    else:
        store.add_once(id)
    if flaw not in ("auto-ack", "early-ack"):
        await message.ack()


async def main():
    connection = await aio_pika.connect(os.environ["AMQP_URL"])
    channel = await connection.channel()
    await channel.set_qos(prefetch_count=10)
    queue = await channel.declare_queue(
        "orders", durable=True, arguments={"x-queue-type": "quorum"}
    )
    tag = await queue.consume(handle, no_ack=flaw == "auto-ack")
    underlay = await channel.get_underlay_channel()
    while not underlay.is_closed and (tag in underlay.consumers or flaw == "ignores-cancel"):
        await asyncio.sleep(0.05)
    os._exit(1)


asyncio.run(main())
