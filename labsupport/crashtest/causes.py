"""Why a drill fails, and the lesson that teaches the fix."""

from typing import NamedTuple


class Cause(NamedTuple):
    name: str
    advice: str
    lesson: str


AUTO_ACK = Cause(
    "auto-ack",
    "The broker forgets a message as it sends it. Ack by hand, after the work.",
    "10-consumer-acks",
)
NO_PREFETCH = Cause(
    "no prefetch",
    "One consumer is handed the whole backlog. Set a prefetch before you subscribe.",
    "13-prefetch",
)
EARLY_ACK = Cause(
    "an ack without the work",
    "The ack left before the effect was stored. Ack last: never in a `finally`, and never with a "
    "`multiple` that covers unfinished work.",
    "10-consumer-acks",
)
MARKED_TOO_SOON = Cause(
    "a redelivery skipped",
    "The message came again and was acked, though its work was never done. Mark it as handled "
    "in the same transaction as its effect, and do not trust `redelivered`.",
    "15-idempotency",
)
REJECTED_TO_NOWHERE = Cause(
    "a good message dropped",
    "It was rejected or ran out of deliveries, and no queue took it. Give the queue a dead-letter "
    "exchange.",
    "11-dead-lettering",
)
NOT_IDEMPOTENT = Cause(
    "not idempotent",
    "A message that comes again is done again. Store its ID in the same transaction as its "
    "effect, under a unique key.",
    "15-idempotency",
)
NEVER_SETTLED = Cause(
    "a message never settled",
    "It holds a place in the prefetch for ever. End every path in an ack or a reject.",
    "10-consumer-acks",
)
REQUEUE_LOOP = Cause(
    "a requeue loop",
    "A message that cannot succeed keeps coming back. Count its tries, and then reject it without "
    "requeue, to a dead-letter queue.",
    "12-retries",
)
CRASH_LOOP = Cause(
    "a crash loop",
    "The message ends the program, and comes back after each restart. Catch the error, and "
    "reject the message to a dead-letter queue.",
    "12-retries",
)
IGNORES_SIGTERM = Cause(
    "it does not end on SIGTERM",
    "A deploy would have to kill it. Stop consuming, finish the message in hand, and exit.",
    "19-long-jobs",
)
NEVER_BACK = Cause(
    "it never came back",
    "It kept running without its connection. Reconnect, or exit and be restarted.",
    "16-cluster",
)
IGNORES_CANCEL = Cause(
    "it never came back",
    "The broker cancelled its consumer, and the channel stayed open. Subscribe again, or exit.",
    "19-long-jobs",
)
FLEETING_QUEUE = Cause(
    "a queue that does not last",
    "Declare the queue as durable, and neither exclusive nor auto-delete.",
    "14-durability",
)
NO_CONFIRMS = Cause(
    "no confirms",
    "It cannot know what the broker has. Turn on confirms, and say yes only after the ack.",
    "07-publisher-confirms",
)
YES_TOO_SOON = Cause(
    "a yes without a confirm",
    "Say yes only once the broker has confirmed that message. Otherwise resend it, or say no.",
    "08-confirm-strategies",
)
NOT_MANDATORY = Cause(
    "not mandatory",
    "The broker confirms a message that no queue takes. Publish with `mandatory`, and treat a "
    "return as a failure.",
    "07-publisher-confirms",
)
IGNORES_RETURN = Cause(
    "a return ignored",
    "A returned message is confirmed as well. Treat the return as a failure.",
    "07-publisher-confirms",
)
IGNORES_NACK = Cause(
    "a nack ignored",
    "The queue refused the message. Resend it later, or say no.",
    "07-publisher-confirms",
)
DROPPED_BY_QUEUE = Cause(
    "the queue dropped it",
    "It was confirmed, and then lost to a limit or a TTL. Set the overflow to reject-publish, or "
    "give the queue a dead-letter exchange.",
    "11-dead-lettering",
)
TRANSIENT = Cause(
    "transient messages",
    "A classic queue keeps only persistent messages through a restart. Set delivery mode 2.",
    "14-durability",
)
NEW_ID = Cause(
    "a resend under a new ID",
    "The consumer cannot tell the copy from a new message. Choose the ID once, before the first "
    "try.",
    "15-idempotency",
)
