import queue


def load_van(channel, count, load):
    # The broker pushes them, and the prefetch stops it at one van's worth.
    inbox = queue.Queue()
    channel.basic_qos(prefetch_count=count)
    consumer = channel.basic_consume("orders", lambda *message: inbox.put(message))
    messages = [inbox.get(timeout=10) for _ in range(count)]
    channel.basic_cancel(consumer)
    last_tag = messages[-1][1].delivery_tag
    try:
        load([body for *_, body in messages])
    except OSError:
        channel.basic_nack(last_tag, multiple=True)
        return
    channel.basic_ack(last_tag, multiple=True)
