"""On `PYTHONPATH`, this stops every Python process from reaching beyond loopback, and notes each attempt."""

import os
import sys

LOCAL = ("127.", "::1", "localhost", "::ffff:127.")


def refuse_the_outside(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    else:
        host = arguments[0] if event == "socket.getaddrinfo" else None
    if host and not os.fsdecode(host).startswith(LOCAL):
        with open(os.environ["OUTSIDE_ATTEMPTS"], "a") as log:
            log.write(f"{event} {host}\n")
        raise OSError("tests stay on loopback")


sys.addaudithook(refuse_the_outside)
