import queue


def publish_invoices(channel, bodies, window):
    # In batches, and with all the bookkeeping on this thread.
    answers, pending, nacked = queue.Queue(), {}, []
    channel.confirm_delivery(lambda frame: answers.put(frame.method))
    for number, body in enumerate(bodies, 1):
        channel.basic_publish("", "invoices", body)
        pending[number] = body
        while pending and (number % window == 0 or number == len(bodies)):
            answer = answers.get(timeout=10)
            tag = answer.delivery_tag
            for n in [n for n in pending if n == tag or (answer.multiple and n < tag)]:
                settled = pending.pop(n)
                if answer.NAME == "Basic.Nack":
                    nacked.append(settled)
    return nacked
