# Refused with: these were confirmed and yet sent again
import pika


def resend_failed(publisher, bodies, resends, back_off):
    for _ in range(resends + 1):
        for number, body in enumerate(bodies):
            properties = pika.BasicProperties(message_id=f"invoice-{number}")
            publisher.publish("", "invoices", body, properties)
        if not (failures := publisher.flush().failures):
            break
        back_off()
    return [failure.body for failure in failures]
