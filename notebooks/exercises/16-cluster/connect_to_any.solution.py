import pika


def connect_to_any(urls):
    errors = []
    for url in urls:
        # pika's ways of failing to connect share no base class.
        try:
            return pika.Connection(pika.URLParameters(url))
        except Exception as error:
            errors.append(error)
    raise ExceptionGroup("no node could be reached", errors)
