"""How a run's processes find each other. Every wait is in Python, where a signal can end it."""

import ipaddress
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache

import psutil
from torch.distributed import PrefixStore, Store, TCPStore

from komatrain.errors import UserError, first_few
from komatrain.runs.watch import RankLost, Watch
from komatrain.trainers.placement import LOOPBACK, Placement

JOINING_SECONDS = 600.0
"""Importing torch from a cold network file system can take minutes."""
_PAUSE = 0.05


def _listener(port: int, nodes: int) -> socket.socket:
    """Left to itself, torch listens on every address, and takes pickles from whoever connects."""
    if nodes == 1:
        return socket.create_server((LOOPBACK, port))
    both = socket.has_dualstack_ipv6()
    return socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)


def serve_store(port: int = 0, nodes: int = 1) -> TCPStore:
    try:
        listener = _listener(port, nodes)
    except OSError as error:
        raise UserError(
            f"The ranks can't meet on port {port} ({error.strerror}). Set MASTER_PORT to another."
        ) from None
    port = listener.getsockname()[1]
    return TCPStore(LOOPBACK, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())


_lasting_store = cache(serve_store)
"""A script may train several times, and its other ranks can't tell when one store has given way to the next."""


def _reach(placement: Placement, deadline: float) -> TCPStore:
    while True:
        try:
            socket.create_connection((placement.host, placement.port), timeout=5).close()
            return TCPStore(placement.host, placement.port)
        except OSError as error:
            if placement.served and isinstance(error, ConnectionError):
                raise RankLost("The process that started this rank has ended.") from None
            if time.monotonic() > deadline or (isinstance(error, socket.gaierror) and error.errno == socket.EAI_NONAME):
                raise UserError(
                    f"Rank {placement.rank} can't reach rank 0 at {placement.host}:{placement.port} ({error}). "
                    "If rank 0 is running, set MASTER_ADDR and MASTER_PORT to where the other nodes can reach it."
                ) from None
            time.sleep(4 * _PAUSE)


def interface_towards(address: str) -> str:
    """The network interface by which this machine reaches an address. Nothing is sent."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 1))
        own = probe.getsockname()[0]
    return next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(one.address.partition("%")[0] == own for one in addresses)
    )


class Meeting:
    def __init__(self, placement: Placement, watch: Watch, require_alive: Callable[[], None]) -> None:
        """`require_alive` raises if a rank that is awaited is known to have ended."""
        self._placement = placement
        self._watch = watch
        self._require_alive = require_alive
        self._deadline = time.monotonic() + JOINING_SECONDS
        serves = placement.rank == 0 and not placement.served
        store = _lasting_store(placement.port, placement.nodes) if serves else _reach(placement, self._deadline)
        store.set_timeout(timedelta(seconds=JOINING_SECONDS))
        # A store may outlive both a call of `train` and, under torchrun, the processes.
        attempt = PrefixStore(f"komatrain/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        self.store: Store = PrefixStore(str(attempt.add(f"calls/{placement.rank}", 1)), attempt)

    def attend(self, device: str) -> str:
        """Link the watch to the others. Gives an address of rank 0's that all of them can reach."""
        self.store.set(f"device/{self._placement.rank}", f"{device} {socket.gethostname()}")
        if self._placement.rank:
            self._call_first()
        else:
            self._receive_others()
            self._require_one_kind_of_device()
            self._announce_address()
        return self._awaited("address")

    def _wait(self, missing: list[int]) -> None:
        self._require_alive()
        if time.monotonic() > self._deadline:
            raise RankLost(
                f"Rank {first_few(missing)} didn't join in {JOINING_SECONDS / 60:g} minutes, and may have died as it "
                "started. With `srun --kill-on-bad-exit`, that ends the job at once."
            )

    def _awaited(self, key: str) -> str:
        while not self.store.check([key]):
            self._wait([0])
            time.sleep(_PAUSE)
        return self.store.get(key).decode()

    def _call_first(self) -> None:
        placement = self._placement
        port, password = self._awaited("invitation").split()
        host = placement.host if placement.nodes > 1 else LOOPBACK
        try:
            connection = socket.create_connection((host, int(port)), timeout=30)
        except OSError as error:
            raise RankLost(
                f"Rank {placement.rank} can't reach rank 0 at {host}:{port} ({error}). "
                "Either it has ended, or a firewall closes ports between the nodes."
            ) from None
        self.store.set(f"reached/{placement.rank}", connection.getpeername()[0])
        connection.sendall(f"{password}{placement.rank:08d}".encode())
        self._watch.link(connection, 0)

    def _receive_others(self) -> None:
        others = range(1, self._placement.count)
        password = secrets.token_hex(16)
        missing = {f"{password}{rank:08d}".encode(): rank for rank in others}
        with _listener(0, self._placement.nodes) as listener:
            listener.settimeout(_PAUSE)
            self.store.set("invitation", f"{listener.getsockname()[1]} {password}")
            while missing:
                self._wait(list(missing.values()))
                with suppress(TimeoutError, ConnectionError):
                    connection, _ = listener.accept()
                    connection.settimeout(30)
                    if rank := missing.pop(connection.recv(len(password) + 8), None):
                        self._watch.link(connection, rank)
                    else:
                        connection.close()

    def _require_one_kind_of_device(self) -> None:
        """A node whose GPUs have failed falls back to its CPU, and the others would wait for it in NCCL."""
        hosts = dict(self.store.get(f"device/{rank}").decode().split(" ", 1) for rank in range(self._placement.count))
        if len(hosts) > 1:
            places = " and ".join(f"{device} on {host}" for device, host in hosts.items())
            raise UserError(f"The ranks would train with {places}. Leave out the node that has no usable GPU.")

    def _announce_address(self) -> None:
        """On rank 0's own node its name may mean 127.0.1.1, as on Debian. The other nodes know better."""
        reached = [self.store.get(f"reached/{rank}").decode() for rank in range(1, self._placement.count)]
        self.store.set("address", next((one for one in reached if not ipaddress.ip_address(one).is_loopback), LOOPBACK))
