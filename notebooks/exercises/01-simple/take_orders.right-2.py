def take_orders(channel, limit):
    taken = [channel.basic_get("orders", auto_ack=True)[2] for _ in range(limit)]
    return [body.decode() for body in taken if body is not None]
