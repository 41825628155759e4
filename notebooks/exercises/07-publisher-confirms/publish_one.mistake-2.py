# Refused with: For a missing exchange, you returned: observed: 'nacked'
def publish_one(connection, exchange, routing_key, body):
    confirms, returns = [], []
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: confirms.append(frame.method.NAME))
    channel.add_on_return_callback(lambda *message: returns.append(message))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    lab.wait_until(lambda: confirms or not channel.is_open)
    if returns:
        return "returned"
    return "confirmed" if confirms == ["Basic.Ack"] else "nacked"
