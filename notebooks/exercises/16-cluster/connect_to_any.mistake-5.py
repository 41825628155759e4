# Refused with: does not lead to any of `urls`
def connect_to_any(urls):
    return lab.connect()
