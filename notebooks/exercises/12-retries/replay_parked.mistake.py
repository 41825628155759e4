# Refused with: Still parked: observed: 1
def replay_parked(channel, publisher):
    while (message := channel.basic_get("parked", auto_ack=True))[0]:
        publisher.publish("", "orders", message[2])
        if not publisher.flush().confirmed:
            return
