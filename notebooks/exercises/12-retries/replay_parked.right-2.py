from labsupport import UnconfirmedError


def replay_parked(channel, publisher):
    waiting = channel.queue_declare("parked", passive=True).method.message_count
    for _ in range(waiting):
        method, properties, body = channel.basic_get("parked")
        try:
            publisher.publish_and_wait("", "orders", body, properties)
        except UnconfirmedError:
            break  # It goes back when the channel closes.
        channel.basic_ack(method.delivery_tag)
