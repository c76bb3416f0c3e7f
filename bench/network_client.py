"""network_client.py CASE ADDRESS PORT: prints samples as JSON. See network_lab.py."""

import contextlib
import json
import socket
import ssl
import sys
import time

Address = tuple[str, int]
# How often a stream holds the origin's file.
REPEATS = 32
CONNECTIONS = 200


def stream(address: Address) -> list[float]:
    """MB/s of one download."""
    request = b"GET /stream HTTP/1.1\r\nHost: bench\r\n"
    buffer, total = bytearray(1 << 20), 0
    with socket.create_connection(address) as peer:
        start = time.perf_counter()
        peer.sendall((request + b"\r\n") * (REPEATS - 1) + request + b"Connection: close\r\n\r\n")
        while count := peer.recv_into(buffer):
            total += count
        seconds = time.perf_counter() - start
    if total < REPEATS * len(buffer):
        sys.exit("the stream came short")
    return [total / 1e6 / seconds]


def first_bytes(address: Address, request: bytes, expected: bytes) -> list[float]:
    """Milliseconds from connect to the answer, for each of many connections."""
    samples = []
    for _ in range(CONNECTIONS):
        with socket.socket() as peer:
            start = time.perf_counter()
            peer.connect(address)
            peer.sendall(request)
            answer = peer.recv(65536)
            samples.append((time.perf_counter() - start) * 1000)
        if not answer.startswith(expected):
            sys.exit(f"the answer is {answer[:40]!r}")
        # So that the end of one is not counted in the next.
        time.sleep(0.001)
    return samples


def connect(address: Address) -> list[float]:
    return first_bytes(address, b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n", b"HTTP/1.1 204")


def hello(address: Address) -> list[float]:
    """For a plain port, whose refusal is quick: a handshake's own spread would hide our part."""
    written = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), written, server_hostname="pass.test").do_handshake()
    return first_bytes(address, written.read(), b"HTTP/1.1 400")


if __name__ == "__main__":
    case, host, port = sys.argv[1:]
    measure = {"stream": stream, "connect": connect, "hello": hello}[case]
    print(json.dumps(measure((host, int(port)))))
