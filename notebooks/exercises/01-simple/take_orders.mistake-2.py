# Refused with: still running after 12 s, so the check stopped it. at line
def take_orders(channel, limit):
    bodies = []
    while len(bodies) < limit:
        method, _, body = channel.basic_get("orders", auto_ack=True)
        if method:
            bodies.append(body.decode())
    return bodies
