"""A publisher in aio-pika that exits on any error: aio_checkout.py STORE [FLAW]"""

import asyncio
import os
import sys
import uuid

import aio_pika
from store import Store

store, flaw = Store(sys.argv[1]), "".join(sys.argv[2:])


async def main():
    connection = await aio_pika.connect(os.environ["AMQP_URL"])
    channel = await connection.channel(on_return_raises=flaw != "ignores-returns")
    await channel.declare_queue("orders", durable=True)
    while True:
        id = str(uuid.uuid4())
        mode = 1 if flaw == "transient" else 2
        message = aio_pika.Message(id.encode(), delivery_mode=mode)
        await channel.default_exchange.publish(message, "orders", timeout=5)
        store.add(id)
        await asyncio.sleep(0.01)


asyncio.run(main())
