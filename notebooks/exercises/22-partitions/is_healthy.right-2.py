import queue


def is_healthy(channel):
    answers = queue.Queue()
    channel.confirm_delivery(answers.put)
    channel.basic_publish("", "probe", "ping", mandatory=True)
    try:
        return answers.get(timeout=2).method.NAME == "Basic.Ack"
    except queue.Empty:
        return False
