# Refused with: one has an empty body, you returned: observed: ['order 7']
def take_orders(channel, limit):
    bodies = []
    for _ in range(limit):
        _, _, body = channel.basic_get("orders", auto_ack=True)
        if not body:
            break
        bodies.append(body.decode())
    return bodies
