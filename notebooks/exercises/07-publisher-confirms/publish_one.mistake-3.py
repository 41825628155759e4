# Refused with: For a full queue that rejects, you returned: observed: 'confirmed'
def publish_one(connection, exchange, routing_key, body):
    confirms, returns = [], []
    channel = connection.channel()
    channel.confirm_delivery(confirms.append)
    channel.add_on_return_callback(lambda *message: returns.append(message))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    lab.wait_until(lambda: confirms or not channel.is_open)
    if returns:
        return "returned"
    return "confirmed" if confirms else "unknown"
