# Refused with: your wait raised TimeoutError
def is_healthy(channel):
    answers = []
    channel.confirm_delivery(answers.append)
    channel.basic_publish("", "probe", "are you there?")
    lab.wait_until(lambda: answers, timeout=2)
    return answers[0].method.NAME == "Basic.Ack"
