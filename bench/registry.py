"""registry.py PORT: serves the working directory on loopback, in the background once it listens.

It runs in the place under test, where kit.py has laid out the files as npm asks for them.
"""

import os
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def guess_type(self, path: "str | os.PathLike[str]") -> str:
        return "application/octet-stream" if str(path).endswith(".tgz") else "application/json"


class Server(ThreadingHTTPServer):
    # npm opens many connections at once, and a dropped one costs a second.
    request_queue_size = 128


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
    if os.fork() == 0:
        server.serve_forever()
