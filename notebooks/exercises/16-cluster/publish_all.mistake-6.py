# Refused with: Nothing was published on a connection from `connect()`
import labsupport


def publish_all(connect, orders):
    with labsupport.ConfirmedPublisher(lab.urls, resends=8) as publisher:
        for order in orders:
            publisher.publish("", "orders", order)
