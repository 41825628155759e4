# Refused with: has no attribute 'decode' at line 6, in take_orders: bodies.append
def take_orders(channel, limit):
    bodies = []
    for _ in range(limit):
        _, _, body = channel.basic_get("orders", auto_ack=True)
        bodies.append(body.decode())
    return bodies
