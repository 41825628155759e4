# Refused with: observed: {'processed': 2,
def repair_2(shop):
    def consume(channel, charge):
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(
            "orders", lambda *m: charge(m[2].message_id, m[3]), auto_ack=True
        )

    shop.consume = consume
