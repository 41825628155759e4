# Refused with: 'always slow' got a try number 3
def on_order(channel, method, body, pack):
    try:
        pack(body)
    except TimeoutError:
        channel.basic_reject(method.delivery_tag, requeue=True)
    except ValueError:
        channel.basic_reject(method.delivery_tag, requeue=False)
    else:
        channel.basic_ack(method.delivery_tag)
