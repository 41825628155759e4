# Refused with: Record each message first
def publish_invoices(channel, bodies, window):
    pending, nacked = {}, []

    def on_answer(frame):
        answer, tag = frame.method, frame.method.delivery_tag
        for number in list(pending):
            if number == tag or (answer.multiple and number < tag):
                if answer.NAME == "Basic.Nack":
                    nacked.append(pending[number])
                del pending[number]

    channel.confirm_delivery(on_answer)
    for number, body in enumerate(bodies, 1):
        lab.wait_until(lambda: len(pending) < window)
        channel.basic_publish("", "invoices", body)
        pending[number] = body
    lab.wait_until(lambda: not pending, timeout=2)
    return nacked
