# Refused with: observed: {'processed': 0,
import json


def repair_1(shop):
    shop.send = lambda channel, order: channel.basic_publish(
        "shop", "order.placed", json.dumps(order), mandatory=True
    )
