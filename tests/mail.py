"""A mail server on loopback, which is down until it is started.

It refuses an address that begins with "gone" for good and one with "full" for now, and hangs on "silent".
"""

import asyncio
import socket

from aiosmtpd.controller import Controller


class MailServer:
    def __init__(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.asked, self.received, self._controller = [], [], None

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked.append(address)
        if address.startswith("silent"):
            await asyncio.sleep(60)
        if address.startswith(("gone", "full")):
            return "550 No such user" if address.startswith("gone") else "452 Mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(envelope)
        return "250 OK"
