# Refused with: more than 1 from 'videos'
def start_service(connection, on_message):
    channel = connection.channel()
    for queue, prefetch in ("videos", 1), ("emails", 50):
        channel.basic_consume(queue, on_message)
        channel.basic_qos(prefetch_count=prefetch)
