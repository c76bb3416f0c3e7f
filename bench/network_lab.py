"""network.py's origin, peers and rounds, in namespaces of their own. Prints the samples as JSON.

A client reaches the peers over loopback, which is their best case, and the gateway as a guest does.
All that this starts ends with it, since it is the first process of its PID namespace.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, SANDLOT

ROUNDS = 7
STREAM_BYTES = 64 * 1024 * 1024
# The policy allows the first as an address, and the names of the second.
BY_ADDRESS, BY_NAME = "198.51.100.10", "198.51.100.11"
HTTP, HTTPS, SOCAT, NGINX = 8080, 8443, 9080, 9443
SECRET = "Bearer 0123456789abcdef0123456789abcdef"
CLIENT = [sys.executable, str(ROOT / "bench/network_client.py")]

NGINX_COMMON = """
    access_log off;
    keepalive_requests 1000000000;
    ssl_protocols TLSv1.3;
    ssl_certificate origin.pem;
    ssl_certificate_key origin.key;
"""
ORIGIN = f"""
    server {{ listen {HTTP}; root .; sendfile on; location = / {{ return 204; }} }}
    server {{
        listen {BY_NAME}:{HTTPS} ssl;
        if ($http_authorization != "{SECRET}") {{ return 401; }}
        return 200 "{"x" * 1024}";
    }}
"""
RELAY = f"""
    upstream origin {{ server {BY_NAME}:{HTTPS}; keepalive 64; keepalive_requests 1000000000; }}
    server {{
        listen {BY_NAME}:{NGINX} ssl reuseport;
        location / {{
            proxy_pass https://origin;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $http_host;
            proxy_set_header Authorization "{SECRET}";
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_server_name on;
            proxy_ssl_name api.test;
            proxy_ssl_verify on;
            proxy_ssl_trusted_certificate trusted.pem;
        }}
    }}
"""


def run(words: str | list[str]) -> str:
    command = words.split() if isinstance(words, str) else words
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
    return done.stdout


def make_network() -> None:
    if os.getpid() != 1 or any(json.loads(run("ip -json link show up"))):
        sys.exit("this is for network.py to start, in new namespaces")
    run("ip link set lo up")
    for address in (BY_ADDRESS, BY_NAME):
        run(f"ip address add {address}/32 dev lo")
    Path("hosts").write_text(f"{BY_NAME} api.test pass.test\n")
    run("mount --bind hosts /etc/hosts")


def certify(name: str, options: str) -> dict[str, str]:
    """With the kind of key that the broker makes."""
    request = "openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    run(f"{request} -noenc -subj /CN={name} -keyout {name}.key -out {name}.pem {options}")
    return {"key": Path(f"{name}.key").read_text(), "certificate": Path(f"{name}.pem").read_text()}


def write_files() -> None:
    is_authority = "-addext basicConstraints=critical,CA:TRUE -addext subjectKeyIdentifier=hash"
    certify("trusted", is_authority)
    certify("origin", "-CA trusted.pem -CAkey trusted.key -addext subjectAltName=DNS:api.test")
    rule = {"transform": [{"headers": {"Authorization": SECRET}}]}
    network = {
        "policy": {
            "allow": {"api.test": [rule], "pass.test": []},
            "subnets": {"allow": [f"{BY_ADDRESS}/32"]},
        },
        "authority": certify("sandbox", is_authority),
        "opened": "198.51.100.0/24",
        "closedPorts": [],
        "trustFiles": [os.path.abspath("trusted.pem")],
    }
    Path("network.json").write_text(json.dumps(network))
    Path("stream").write_bytes(os.urandom(STREAM_BYTES))


def start_server(command: list[str], address: str, port: int) -> None:
    server = subprocess.Popen(command, stdout=2)
    while server.poll() is None:
        with socket.socket() as client:
            if client.connect_ex((address, port)) == 0:
                return
        time.sleep(0.02)
    raise RuntimeError(f"{command[0]} has ended")


def start_nginx(name: str, servers: str, port: int) -> None:
    user = "user root;" if os.geteuid() == 0 else ""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path .;" for kind in kinds)
    Path(f"{name}.conf").write_text(
        f"{user} daemon off; pid {name}.pid; worker_processes auto; events {{}}\n"
        f"http {{ {folders} {NGINX_COMMON} {servers} }}"
    )
    start_server(["nginx", "-p", os.getcwd(), "-e", "stderr", "-c", f"{name}.conf"], BY_NAME, port)


def client(*arguments: object) -> list[str]:
    return CLIENT + [str(argument) for argument in arguments]


def wrk(port: int, *options: str) -> list[str]:
    return ["wrk", "-t1", "-c16", "-d2s", *options, f"https://api.test:{port}/"]


def read_wrk(output: str) -> list[float]:
    rate = re.search(r"Requests/sec: +(\S+)", output)
    if not rate or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"requests failed: {output}")
    return [float(rate[1])]


def take_samples() -> dict[str, dict[str, list[float]]]:
    close = ("-H", "Connection: close")
    by_address, by_name = client("connect", BY_ADDRESS, HTTP), client("hello", BY_NAME, HTTP)
    # For each: the command in the guest's place, the same for the peer, and how to read its output.
    cases: dict[str, tuple[list[str], list[str], Callable[[str], list[float]]]] = {
        "stream": (
            client("stream", BY_ADDRESS, HTTP),
            client("stream", BY_ADDRESS, SOCAT),
            json.loads,
        ),
        "requests": (wrk(HTTPS), wrk(NGINX), read_wrk),
        "connections": (wrk(HTTPS, *close), wrk(NGINX, *close), read_wrk),
        "address": (by_address, by_address, json.loads),
        "name": (by_name, by_name, json.loads),
    }
    gateway = [str(ROOT / "build/bench/native-gateway"), SANDLOT, os.path.abspath("network.json")]
    samples: dict[str, dict[str, list[float]]] = {}
    for case, (ours, peer, read) in cases.items():
        sides = samples[case] = {"gateway": [], "peer": []}
        for _ in range(ROUNDS):
            sides["gateway"] += read(run(gateway + ours))
            sides["peer"] += read(run(peer))
    return samples


def main() -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    with tempfile.TemporaryDirectory(prefix="sandlot-bench-") as folder:
        os.chdir(folder)
        make_network()
        write_files()
        start_nginx("origin", ORIGIN, HTTPS)
        start_nginx("relay", RELAY, NGINX)
        # Its default buffer of 8 KB would make it several times slower.
        ends = [f"TCP-LISTEN:{SOCAT},fork,nodelay", f"TCP:{BY_ADDRESS}:{HTTP},nodelay"]
        start_server(["socat", "-b", "262144", *ends], BY_ADDRESS, SOCAT)
        print(json.dumps(take_samples()))


if __name__ == "__main__":
    main()
