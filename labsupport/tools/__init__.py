"""What the commands in cli.py do."""
