# Refused with: unknown delivery tag
def on_order(channel, method, body, pack):
    try:
        pack(body)
    except TimeoutError:
        channel.basic_reject(method.delivery_tag, requeue=not method.redelivered)
    except ValueError:
        channel.basic_reject(method.delivery_tag, requeue=False)
    finally:
        channel.basic_ack(method.delivery_tag)
