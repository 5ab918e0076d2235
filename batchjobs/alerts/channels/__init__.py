"""The ways in which a message of the outbox is sent.

Each module has a function `prepare(delivery)`, which reads what it needs from the database. It returns a function that
sends the message and returns an `Answer`.
"""
