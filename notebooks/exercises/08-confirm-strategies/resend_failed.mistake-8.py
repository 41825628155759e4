# Refused with: each needs its own ID
import pika


def resend_failed(publisher, bodies, resends, back_off):
    ids = {body: publisher.publish("", "invoices", body) for body in bodies}
    failures = publisher.flush().failures
    for _ in range(resends):
        back_off()
        for failure in failures:
            properties = pika.BasicProperties(message_id=ids[failure.body])
            publisher.publish("", "invoices", failure.body, properties)
        failures = publisher.flush().failures
    return [failure.body for failure in failures]
