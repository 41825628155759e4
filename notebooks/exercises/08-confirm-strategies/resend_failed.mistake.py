# Refused with: was resent under a new ID
def resend_failed(publisher, bodies, resends, back_off):
    for _ in range(resends + 1):
        for body in bodies:
            publisher.publish("", "invoices", body)
        bodies = [failure.body for failure in publisher.flush().failures]
        back_off()
    return bodies
