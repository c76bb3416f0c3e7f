"""Runs a program on a terminal of 80 by 24, which SIGUSR1 makes 132 by 43. Relays stdio."""

import os
import pty
import select
import signal
import sys
import termios

pid, master = pty.fork()
if pid == 0:
    termios.tcsetwinsize(0, (24, 80))
    os.execvp(sys.argv[1], sys.argv[1:])
signal.signal(signal.SIGUSR1, lambda *_: termios.tcsetwinsize(master, (43, 132)))

routes = {0: master, master: 1}
while master in routes:
    for source in select.select(list(routes), [], [])[0]:
        try:
            data = os.read(source, 4096)
        except OSError:  # How Linux says that the program has closed its terminal.
            data = b""
        if data:
            os.write(routes[source], data)
        else:
            del routes[source]
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
