"""A webhook's receiver on loopback."""

import http.client
import queue
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(HTTPServer):
    """`posted` has the time and body of each request. `output` is the table for the service's config."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posted = queue.SimpleQueue()
        self.output = {"kind": "webhook", "url": f"http://127.0.0.1:{self.server_port}/"}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def post_to_itself(self, bodies):
        for body in bodies:
            with closing(http.client.HTTPConnection(*self.server_address)) as connection:
                connection.request("POST", "/", body)
                connection.getresponse()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posted.put((time.time(), self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response_only(204)
        self.end_headers()
