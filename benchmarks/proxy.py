"""A way to a private database over loopback TCP, which can be slow or go silent."""

import asyncio
import threading
import time
from contextlib import suppress
from pathlib import Path

from batchproject.private_db import PrivateDatabase

STALL_SECONDS = 60
LOOPBACK = "127.0.0.1"


class Proxy:
    """`round_trip` is in seconds, and may be changed at any time."""

    def __init__(self, database: PrivateDatabase, round_trip: float = 0, address: str = LOOPBACK) -> None:
        self.address = address
        self.round_trip, self._folder = round_trip, database.socket_folder
        self._stalled_at = 0.0
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, address, 0, limit=2**20))
        self.port: int = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def stall(self) -> None:
        """The open connections pass nothing on, not even their end, and are dropped after a minute. New ones work."""
        self._stalled_at = time.monotonic()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _end(self) -> None:
        self._server.close()
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        opened = time.monotonic()
        try:
            with suppress(OSError, StopIteration, asyncio.CancelledError):
                socket: Path = next(self._folder.glob(".s.PGSQL.*[0-9]"))
                from_server, to_server = await asyncio.open_unix_connection(socket, limit=2**20)
                await asyncio.gather(
                    self._pass_on(from_client, to_server, opened), self._pass_on(from_server, to_client, opened)
                )
        finally:
            to_client.close()

    async def _pass_on(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, opened: float) -> None:
        due = 0.0
        try:
            with suppress(OSError):
                while (data := await reader.read(2**20)) and opened > self._stalled_at:
                    if self.round_trip or due > self._loop.time():
                        due = max(self._loop.time() + self.round_trip / 2, due + 1e-6)
                        self._loop.call_at(due, _write, writer, data)
                    else:
                        _write(writer, data)
            await asyncio.sleep(STALL_SECONDS if opened <= self._stalled_at else self.round_trip)
        finally:
            writer.close()


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if not writer.is_closing():
        writer.write(data)


def url_through(*proxies: Proxy) -> str:
    hosts, ports = ",".join(proxy.address for proxy in proxies), ",".join(str(proxy.port) for proxy in proxies)
    return f"postgresql://batchjobs@/batchjobs?host={hosts}&port={ports}&sslmode=disable"
