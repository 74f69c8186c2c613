"""A TCP relay on loopback that can go quiet like a cut cable, drop its connections, or forget idle ones."""

import contextlib
import math
import select
import socket
import threading
import time


class Relay(contextlib.ExitStack):
    """`passed` has the time and size of all that it has forwarded, either way.

    As a NAT does, it forgets a connection after `idle_s`, which shows only when one end next speaks.
    """

    def __init__(self, address, idle_s=math.inf):
        super().__init__()
        self.is_cut = self._closing = self._dropping = False
        self.passed, self.forgotten = [], 0
        self._idle_s, self._active_at = idle_s, {}
        self._address, self._peers, self._nears = address, {}, set()
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def __exit__(self, *details):
        self._closing = True
        self._thread.join()
        return super().__exit__(*details)

    def drop(self):
        self._dropping = True

    def _run(self):
        while not self._closing:
            while self._dropping and self._peers:
                self._end(next(iter(self._peers)))
            self._dropping = False
            watched = [] if self.is_cut else [self._listener, *self._peers]
            for source in select.select(watched, [], [], 0.05)[0]:
                if source is self._listener:
                    near = self.enter_context(source.accept()[0])
                    far = self.enter_context(socket.create_connection(self._address))
                    self._peers |= {near: far, far: near}
                    self._nears.add(near)
                elif source in self._peers:
                    self._forward(source)

    def _forward(self, source):
        with contextlib.suppress(OSError):
            data, now, peer = source.recv(2**16), time.monotonic(), self._peers[source]
            if data and now - self._active_at.get(source, now) > self._idle_s:
                self.forgotten += 1
            elif data:
                self._active_at[source] = self._active_at[peer] = now
                self.passed.append((now, len(data)))
                self._pass(source, data)
                return
        self._end(source)

    def _pass(self, source, data):
        """Raises OSError to end the connection."""
        self._peers[source].sendall(data)

    def _end(self, source):
        self._peers.pop(peer := self._peers.pop(source)).close()
        peer.close()
