# Refused with: reached 'europe': observed: ['fr']
def declare_shipping(channel):
    channel.exchange_declare("elsewhere", "fanout")
    channel.exchange_declare(
        "parcels", "direct", arguments={"alternate-exchange": "elsewhere"}
    )
    for queue in ("domestic", "europe", "world"):
        channel.queue_declare(queue, durable=True)
    channel.queue_bind("domestic", "parcels", "uk")
    channel.queue_bind("europe", "parcels", "fr")
    channel.queue_bind("world", "elsewhere")
