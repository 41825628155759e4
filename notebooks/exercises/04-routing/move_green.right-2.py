def move_green(channel):
    channel.exchange_declare("to-north", "fanout")
    channel.queue_bind("north", "to-north")
    channel.exchange_bind(destination="to-north", source="shop", routing_key="green")
    channel.queue_unbind(queue="south", exchange="shop", routing_key="green")
