# Refused with: already deleted orders while the van was being loaded
def load_van(channel, count, load):
    bodies = [channel.basic_get("orders", auto_ack=True)[2] for _ in range(count)]
    try:
        load(bodies)
    except OSError:
        for body in bodies:
            channel.basic_publish("", "orders", body)
