# Refused with: no back_off() since its last try. You never called it.
def resend_failed(publisher, bodies, resends, back_off):
    messages = [(body, None) for body in bodies]
    for _ in range(resends + 1):
        for body, properties in messages:
            publisher.publish("", "invoices", body, properties)
        messages = [(f.body, f.properties) for f in publisher.flush().failures]
    return [body for body, _ in messages]
