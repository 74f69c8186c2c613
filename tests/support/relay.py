"""A TCP relay on loopback that can go quiet, as a cut cable does."""

import contextlib
import select
import socket
import threading


class Relay(contextlib.ExitStack):
    def __init__(self, address):
        super().__init__()
        self.is_cut = self._closing = False
        self._address, self._peers = address, {}
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def __exit__(self, *details):
        self._closing = True
        self._thread.join()
        return super().__exit__(*details)

    def _run(self):
        while not self._closing:
            watched = [] if self.is_cut else [self._listener, *self._peers]
            for source in select.select(watched, [], [], 0.05)[0]:
                if source is self._listener:
                    near = self.enter_context(source.accept()[0])
                    far = self.enter_context(socket.create_connection(self._address))
                    self._peers |= {near: far, far: near}
                elif source in self._peers:
                    self._forward(source)

    def _forward(self, source):
        with contextlib.suppress(OSError):
            if data := source.recv(2**16):
                self._peers[source].sendall(data)
                return
        self._peers.pop(peer := self._peers.pop(source)).close()
        peer.close()
