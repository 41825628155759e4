"""Find, install, start and inspect RabbitMQ."""
