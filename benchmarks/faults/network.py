"""Hosts for the batch servers: network namespaces with names of their own, whose links can be cut. It needs root."""

import subprocess
from pathlib import Path

from benchmarks.faults.fleet import SERVERS, until


class Host:
    def __init__(self, place: int) -> None:
        self._link, self._address, self.is_cut_off = f"host{place}", f"10.77.0.{10 + place}", False
        # This process holds the namespaces. It ends when its input is closed, so they cannot outlive the run.
        self._holder = subprocess.Popen(["unshare", "--net", "--uts", "cat"], stdin=subprocess.PIPE)
        until(lambda: Path(f"/proc/{self._holder.pid}/comm").read_text() == "cat\n")
        # A command that begins with these words runs on the host.
        self.prefix = ["nsenter", f"--target={self._holder.pid}", "--net", "--uts"]
        _run(f"ip link add {self._link} type veth peer name eth0 netns {self._holder.pid}")
        _run(f"ip link set {self._link} master switch up")
        for command in (f"hostname {self._link}", f"ip address add {self._address}/24 dev eth0", "ip link set eth0 up"):
            _run(command, self.prefix)

    def cut_off(self, *, both_ways: bool) -> None:
        """Drop packets in silence. If it is not both ways, the database still gets statements, and commits them."""
        self.is_cut_off = True
        _run(f"ip link set {self._link} down" if both_ways else f"ip route add blackhole {self._address}")

    def reconnect(self) -> None:
        _run(f"ip link set {self._link} up")
        _run(f"ip route flush type blackhole exact {self._address}")
        self.is_cut_off = False

    def close(self) -> None:
        self._holder.communicate()


class Network:
    """A switch with a host for each server. The database and the receiver of webhooks are reached at `address`.

    Make it only in a network namespace of the run's own, since it adds links and routes there.
    """

    address = "10.77.0.1"

    def __init__(self) -> None:
        _run("ip link set lo up")
        _run("ip link add switch address 02:00:00:00:00:01 type bridge")
        _run(f"ip address add {self.address}/24 dev switch")
        _run("ip link set switch up")
        self.hosts = [Host(place) for place in range(SERVERS)]

    def close(self) -> None:
        for host in self.hosts:
            host.close()


def _run(command: str, prefix: list[str] | None = None) -> None:
    subprocess.run([*(prefix or []), *command.split()], check=True)
