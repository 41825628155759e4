def on_order(channel, method, body, pack):
    # The second try is made here, with no trip back to the queue.
    for _ in range(2):
        try:
            pack(body)
        except TimeoutError:
            continue
        except ValueError:
            break
        channel.basic_ack(method.delivery_tag)
        return
    channel.basic_nack(method.delivery_tag, requeue=False)
