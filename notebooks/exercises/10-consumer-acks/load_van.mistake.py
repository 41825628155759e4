# Refused with: After a failed load of 3 of 9: observed: {'ready': 7,
def load_van(channel, count, load):
    messages = [channel.basic_get("orders") for _ in range(count)]
    last_tag = messages[-1][0].delivery_tag
    try:
        load([body for _, _, body in messages])
    except OSError:
        channel.basic_reject(last_tag, requeue=True)
    else:
        channel.basic_ack(last_tag, multiple=True)
