def take_orders(channel, limit):
    bodies = []
    while len(bodies) < limit:
        method, _, body = channel.basic_get("orders")
        if method is None:
            break
        bodies.append(body.decode())
        channel.basic_ack(method.delivery_tag)
    return bodies
