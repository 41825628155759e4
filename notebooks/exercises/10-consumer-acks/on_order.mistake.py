# Refused with: 'garbled' got a try number 2
def on_order(channel, method, body, pack):
    try:
        pack(body)
    except (TimeoutError, ValueError):
        channel.basic_reject(method.delivery_tag, requeue=not method.redelivered)
    else:
        channel.basic_ack(method.delivery_tag)
