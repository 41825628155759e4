def load_van(channel, count, load):
    messages = [channel.basic_get("orders") for _ in range(count)]
    last_tag = messages[-1][0].delivery_tag
    try:
        load([body for _, _, body in messages])
    except OSError:
        channel.basic_nack(last_tag, multiple=True, requeue=True)
    else:
        channel.basic_ack(last_tag, multiple=True)
