import threading


def publish_invoices(channel, bodies, window):
    # In the lesson: Confirms(channel), asynchronous(...), and then confirms.nacked.
    pending, nacked, changed = {}, [], threading.Condition()

    def on_answer(frame):
        answer, tag = frame.method, frame.method.delivery_tag
        with changed:
            for number in (
                [n for n in pending if n <= tag] if answer.multiple else [tag]
            ):
                body = pending.pop(number)
                if answer.NAME == "Basic.Nack":
                    nacked.append(body)
            changed.notify_all()

    def wait(until_at_most):
        if not changed.wait_for(lambda: len(pending) <= until_at_most, 10):
            raise TimeoutError(f"{len(pending)} messages are unknown")

    channel.confirm_delivery(on_answer)
    with changed:
        for number, body in enumerate(bodies, 1):
            wait(window - 1)
            pending[number] = body
            channel.basic_publish("", "invoices", body)
        wait(0)
    return nacked
