# Refused with: Orders rejected without requeue: observed: ['always slow']
def on_order(channel, method, body, pack):
    try:
        pack(body)
    except TimeoutError:
        channel.basic_reject(method.delivery_tag, requeue=not method.redelivered)
        return
    except ValueError:
        pass
    channel.basic_ack(method.delivery_tag)
