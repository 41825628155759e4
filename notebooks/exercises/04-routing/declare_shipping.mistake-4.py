# Refused with: observed: 'topic' expected: 'direct'
def declare_shipping(channel):
    channel.exchange_declare("elsewhere", "fanout")
    channel.exchange_declare(
        "parcels", "topic", arguments={"alternate-exchange": "elsewhere"}
    )
    for queue in ("domestic", "europe", "world"):
        channel.queue_declare(queue, durable=True)
    channel.queue_bind("domestic", "parcels", "uk")
    channel.queue_bind("europe", "parcels", "fr")
    channel.queue_bind("europe", "parcels", "de")
    channel.queue_bind("world", "elsewhere")
