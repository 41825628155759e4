# Refused with: cut at the third invoice, the queue got
def resend_failed(publisher, bodies, resends, back_off):
    messages = [(body, None) for body in bodies]
    for _ in range(resends + 1):
        for body, properties in messages:
            publisher.publish("", "invoices", body, properties)
        failures = publisher.flush().failures
        messages = [(f.body, f.properties) for f in failures if f.outcome == "nacked"]
        back_off()
    return [body for body, _ in messages]
