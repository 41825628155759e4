# Refused with: The frames that settled a good load
def load_van(channel, count, load):
    messages = [channel.basic_get("orders") for _ in range(count)]
    try:
        load([body for _, _, body in messages])
    except OSError:
        channel.basic_nack(messages[-1][0].delivery_tag, multiple=True)
    else:
        for method, _, _ in messages:
            channel.basic_ack(method.delivery_tag)
