"""Runs as root in a guest, and makes socket calls for a test: see probe.mjs.

Each line of input is [number, function, arguments...], and is answered on a thread of its own.
Bytes are in base64, both ways.
"""

import errno
import hashlib
import itertools
import json
import os
import select
import socket
import struct
import sys
import threading
from base64 import b64decode, b64encode

PATIENCE = 60
sockets = {}
handles = itertools.count()
output = threading.Lock()


def dial(kind, address, port, source=None):
    peer = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    try:
        peer.settimeout(PATIENCE)
        if source:
            peer.bind((source, 0))
        peer.connect((address, port))
    except OSError:
        peer.close()
        raise
    return peer


def connect(protocol, address, port, source):
    kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
    peer = dial(kind, address, port, source)
    if protocol == "tcp":
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(None)
    handle = next(handles)
    sockets[handle] = peer
    return handle


def send(handle, data):
    sockets[handle].sendall(b64decode(data))


def receive(handle):
    return sockets[handle].recv(65536)


def finish(handle):
    sockets[handle].shutdown(socket.SHUT_WR)


def close(handle, reset):
    with sockets.pop(handle) as peer:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        # Wakes a thread that is in receive, and sends nothing.
        peer.shutdown(socket.SHUT_RD)


def fill(handle, limit):
    """Sends until nothing more is taken for a second. Returns the count and the digest."""
    peer, block, sent, digest = sockets[handle], os.urandom(65536), 0, hashlib.sha256()
    while sent < limit and select.select([], [peer], [], 1)[1]:
        count = peer.send(block, socket.MSG_DONTWAIT)
        digest.update(block[:count])
        sent += count
    return [sent, digest.hexdigest()]


def drain(handle):
    """Reads to the end. Returns the count and the digest."""
    received, digest = 0, hashlib.sha256()
    while data := sockets[handle].recv(1 << 20):
        digest.update(data)
        received += len(data)
    return [received, digest.hexdigest()]


def repeat(count, protocol, address, port, data):
    """Makes that many short flows. Returns how many were answered."""
    kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
    answered = 0
    for _ in range(count):
        try:
            with dial(kind, address, port) as peer:
                peer.sendall(b64decode(data))
                answered += bool(peer.recv(65536))
        except ConnectionError:
            pass
    return answered


def packet(protocol, address, payload):
    """Sends an IP packet of any protocol. Returns the type of the ICMP message that comes back."""
    with (
        socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as listener,
        socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol) as sender,
    ):
        listener.settimeout(PATIENCE)
        sender.sendto(b64decode(payload), (address, 0))
        return listener.recv(2048)[20]


def ping(address, payload):
    """Sends an echo request as a program without raw sockets does, and waits for the reply."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP) as peer:
        peer.settimeout(PATIENCE)
        peer.connect((address, 0))
        peer.send(b64decode(payload))
        return peer.recv(2048)


def frame(data):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.sendto(b64decode(data), ("eth0", 0))


def answer(number, function, *arguments):
    try:
        reply = {"value": globals()[function](*arguments)}
    except Exception as error:
        reply = {"error": errno.errorcode.get(getattr(error, "errno", None), repr(error))}
    line = json.dumps({"number": number, **reply}, default=lambda data: b64encode(data).decode())
    with output:
        print(line, flush=True)


for request in sys.stdin:
    threading.Thread(target=answer, args=json.loads(request), daemon=True).start()
