# Refused with: before its copy was confirmed
def replay_parked(channel, publisher):
    while (message := channel.basic_get("parked", auto_ack=True))[0]:
        _, properties, body = message
        publisher.publish("", "orders", body, properties)
        if not publisher.flush().confirmed:
            rest = [message, *lab.take("parked")]
            for _, properties, body in rest:
                publisher.publish("", "parked", body, properties)
            return
