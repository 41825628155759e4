# Refused with: after load raised another error
def load_van(channel, count, load):
    messages = [channel.basic_get("orders") for _ in range(count)]
    settle = channel.basic_ack
    try:
        load([body for _, _, body in messages])
    except OSError:
        settle = channel.basic_nack
    finally:
        settle(messages[-1][0].delivery_tag, multiple=True)
