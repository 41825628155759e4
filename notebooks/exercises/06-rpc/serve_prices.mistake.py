# Refused with: reply to 'till-1': observed: [(None,
def serve_prices(channel, price_of):
    def on_request(channel, method, properties, body):
        try:
            answer = price_of(body.decode())
        except KeyError:
            answer = "unknown"
        channel.basic_publish("", properties.reply_to, answer)
        channel.basic_ack(method.delivery_tag)

    channel.basic_consume("prices", on_request)
