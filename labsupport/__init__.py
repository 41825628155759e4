"""Support for RabbitMQ Lab's notebooks. docs/labsupport.md is the reference."""

import lazy_loader

# Each name in __init__.pyi loads on first use, so that a worker starts with little more than pika.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
