import pika


def connect_to_any(urls):
    errors = []
    for url in urls:
        try:
            return pika.Connection(pika.URLParameters(url))
        except (
            Exception
        ) as error:  # pika's ways of failing to connect share no base class.
            errors.append(error)
    raise ExceptionGroup("no node could be reached", errors)
