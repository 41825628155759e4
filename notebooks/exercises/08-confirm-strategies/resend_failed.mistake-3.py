# Refused with: you backed off over 50 times
def resend_failed(publisher, bodies, resends, back_off):
    for body in bodies:
        publisher.publish("", "invoices", body)
    while failures := publisher.flush().failures:
        back_off()
        for failure in failures:
            publisher.publish("", "invoices", failure.body, failure.properties)
    return []
