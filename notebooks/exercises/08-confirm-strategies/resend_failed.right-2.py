import uuid

import pika


def resend_failed(publisher, bodies, resends, back_off):
    # One invoice at a time, under an ID of our own.
    given_up = []
    for body in bodies:
        properties = pika.BasicProperties(message_id=str(uuid.uuid4()))
        for attempt in range(resends + 1):
            if attempt:
                back_off()
            publisher.publish("", "invoices", body, properties)
            if publisher.flush().confirmed:
                break
        else:
            given_up.append(body)
    return given_up
