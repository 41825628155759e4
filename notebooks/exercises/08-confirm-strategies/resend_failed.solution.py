def resend_failed(publisher, bodies, resends, back_off):
    for body in bodies:
        publisher.publish("", "invoices", body)
    failures = publisher.flush().failures

    for _ in range(resends):
        if not failures:
            break
        back_off()
        for failure in failures:
            # Its properties hold the message ID that it had the first time.
            publisher.publish("", "invoices", failure.body, failure.properties)
        failures = publisher.flush().failures
    return [failure.body for failure in failures]
