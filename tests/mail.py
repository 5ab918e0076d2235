"""A mail server on loopback, which is down until it is started."""

import socket

from aiosmtpd.controller import Controller


class MailServer:
    def __init__(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.received, self._controller = [], None

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        self.received.append(envelope)
        return "250 OK"
