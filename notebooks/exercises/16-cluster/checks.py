from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    expect,
    open_channel,
    orders,
    send,
)
from labsupport.messaging import ConfirmedPublisher


def connect_to_any(lab: Lab, answer: Answer) -> str:
    urls = lab.urls[::-1]
    answer(list(urls)).close()
    lab.nodes[-1].kill()
    with answer(list(urls)) as connection:
        expect("The connection works:", connection.channel().is_open, True)
    return "One dead node did not keep you out."


def declare_payments(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, via=lab.nodes[1]) as channel:
        answer(channel)
    expect("Of 5 payments, confirmed:", send(lab, "payments", orders(5)).confirmed, 5)
    lab.nodes[1].kill()
    with ConfirmedPublisher(lab.url, resends=5) as publisher:
        publisher.publish("", "payments", "after the kill")
        expect("Of 1 more after the kill, confirmed:", publisher.flush(15).confirmed, 1)
    # A full quorum queue still takes what is on its way, so send in small groups.
    with ConfirmedPublisher(lab.url, window=20) as publisher:
        for body in orders(1500):
            publisher.publish("", "payments", body)
        if not publisher.flush().nacked:
            raise WrongError("1,500 more payments were sent, and none was refused.")
    expect("The oldest payments in the queue:", lab.drain("payments")[:5], orders(5))
    return "It survived its node, and said no when it was full."
