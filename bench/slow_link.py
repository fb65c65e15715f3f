"""Two hosts on one machine: network namespaces, joined by a link that delays each packet.

The delay is made here, between two TUN devices, since many kernels lack netem. It takes root.
"""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TUNSETIFF = 0x400454CA
IFF_TUN_NO_PI = 0x1001
MTU = 60_000  # So that there are few packets to carry.
SUBNET = "10.77.0.0/24"
ADDRESSES = ("10.77.0.1", "10.77.0.2")


@dataclass
class Link:
    mpirun: list[str]  # Starts one rank on each host.
    carried_bytes: int = 0


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


def add_host(name: str, address: str, stack: contextlib.ExitStack) -> int:
    """Gives the descriptor of the far end of its device."""
    ip(f"netns add {name}")
    stack.callback(ip, f"netns delete {name}")
    end = os.open("/dev/net/tun", os.O_RDWR)
    stack.callback(os.close, end)
    fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TUN_NO_PI))
    ip(f"link set {name} netns {name}")
    ip(f"-n {name} address add {address}/24 dev {name}")
    ip(f"-n {name} link set {name} mtu {MTU} up")
    ip(f"-n {name} link set lo up")
    return end


def carry(ends: list[int], delay: float, link: Link, stop: threading.Event) -> None:
    waiting: deque[tuple[float, int, bytes]] = deque()
    while not stop.is_set():
        pause = max(waiting[0][0] - time.monotonic(), 0) if waiting else 0.1
        for end in select.select(ends, [], [], pause)[0]:
            other = ends[1 - ends.index(end)]
            waiting.append((time.monotonic() + delay, other, os.read(end, MTU)))
        while waiting and waiting[0][0] <= time.monotonic():
            _, end, packet = waiting.popleft()
            link.carried_bytes += os.write(end, packet)


@contextlib.contextmanager
def two_hosts(delay: float, scratch: Path) -> Iterator[Link]:
    """`delay` is in seconds, each way."""
    names = [f"impel{os.getpid()}{letter}" for letter in "ab"]
    # What mpirun takes for ssh.
    agent = scratch / "agent"
    agent.write_text(
        f'#!/bin/sh\nshift\nexec ip netns exec {names[1]} unshare --uts sh -c "hostname b; $*"\n'
    )
    agent.chmod(0o755)
    settings = {
        "plm_rsh_agent": agent,
        "btl": "self,tcp",
        "btl_tcp_if_include": SUBNET,
        "oob_tcp_if_include": SUBNET,
    }
    link = Link(["ip", "netns", "exec", names[0], "mpirun", "--allow-run-as-root"])
    link.mpirun += ["--bind-to", "none", "--host", ",".join(ADDRESSES)]
    for name, value in settings.items():
        link.mpirun += ["--mca", name, str(value)]
    with contextlib.ExitStack() as stack:
        ends = [add_host(*host, stack) for host in zip(names, ADDRESSES, strict=True)]
        stop = threading.Event()
        carrier = threading.Thread(target=carry, args=(ends, delay, link, stop))
        carrier.start()
        stack.callback(carrier.join)
        stack.callback(stop.set)
        yield link
