"""Raising alerts, and taking them to people and programs.

`raising` stores alerts and `webhooks` stores webhooks, each in the transaction of the event that it reports. All that
must be sent is then a row of the outbox. `outbox` claims, retries and gives up those rows, `channels` sends one of each
sort, and `backlog` tells people when they pile up.
"""
