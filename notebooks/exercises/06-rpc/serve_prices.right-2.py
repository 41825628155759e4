import contextlib
import threading


def serve_prices(channel, price_of):
    def work(channel, method, properties, body):
        answer = "unknown"
        with contextlib.suppress(KeyError):
            answer = price_of(body.decode())
        channel.basic_publish("", properties.reply_to, answer, properties)
        channel.basic_ack(method.delivery_tag)

    channel.basic_consume(
        "prices", lambda *request: threading.Thread(target=work, args=request).start()
    )
