# Refused with: Back off before a resend, not after.
def resend_failed(publisher, bodies, resends, back_off):
    for body in bodies:
        publisher.publish("", "invoices", body)
    failures = publisher.flush().failures
    for _ in range(resends):
        for failure in failures:
            publisher.publish("", "invoices", failure.body, failure.properties)
        back_off()
        failures = publisher.flush().failures
    return [failure.body for failure in failures]
