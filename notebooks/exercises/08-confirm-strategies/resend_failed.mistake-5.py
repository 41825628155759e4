# Refused with: each was sent this often
def resend_failed(publisher, bodies, resends, back_off):
    messages = [(body, None) for body in bodies]
    for _ in range(resends):
        for body, properties in messages:
            publisher.publish("", "invoices", body, properties)
        messages = [(f.body, f.properties) for f in publisher.flush().failures]
        back_off()
    return [body for body, _ in messages]
