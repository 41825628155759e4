# Refused with: left after you disconnected: observed: 6
def take_orders(channel, limit):
    bodies = [channel.basic_get("orders")[2] for _ in range(limit)]
    return [body.decode() for body in bodies if body]
