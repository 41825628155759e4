# Refused with: more than 50 from 'emails'
def start_service(connection, on_message):
    videos, emails = connection.channel(), connection.channel()
    videos.basic_qos(prefetch_count=1)
    videos.basic_consume("videos", on_message)
    videos.basic_qos(prefetch_count=50)
    emails.basic_consume("emails", on_message)
