"""Destinations on loopback: real InfluxDB and VictoriaMetrics, which report no usage, and a scripted one."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from hushwire_testbed.processes import Child, free_port


class Influx(Child):
    program = "influxd"

    def __init__(self, folder):
        port = free_port()
        (folder / "influxdb.conf").write_text(
            "reporting-enabled = false\nreporting-disabled = true\n"
            f'bind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
            f'[monitor]\nstore-enabled = false\n[http]\nbind-address = "127.0.0.1:{port}"\n'
        )
        super().__init__(
            [self.program, "-config", str(folder / "influxdb.conf")], folder / "influx.log", port
        )
        self.base = f"http://127.0.0.1:{port}"
        self.url = f"{self.base}/write?db=site"
        self.query("CREATE DATABASE site")

    def query(self, text):
        params = {"db": "site", "q": text, "epoch": "ms"}
        answer = httpx.post(f"{self.base}/query", params=params, trust_env=False, timeout=60)
        return answer.raise_for_status().json()["results"][0].get("series", [])

    def series(self):
        """The tags of each series, with its values by time in seconds."""
        return [
            (
                {key: text for key, text in each["tags"].items() if text},
                {t / 1e3: v for t, v in each["values"]},
            )
            for each in self.query('SELECT "value" FROM hushwire GROUP BY *')
        ]


class Victoria(Child):
    """Written to by the path of InfluxDB 2."""

    program = "victoria-metrics"

    def __init__(self, folder):
        port = free_port()
        options = f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={folder}/victoria"
        more = "-retentionPeriod=100y", "-search.disableCache", "-memory.allowedBytes=200MB"
        super().__init__([self.program, *options, *more], folder / "victoria.log", port)
        self.base = f"http://127.0.0.1:{port}"
        self.url = f"{self.base}/api/v2/write?org=o&bucket=site&precision=s"

    def series(self):
        with httpx.Client(base_url=self.base, trust_env=False, timeout=60) as http:
            http.get("/internal/force_flush")
            text = http.get("/api/v1/export", params={"match[]": "hushwire_value", "start": 1}).text
        found = {}
        for each in map(json.loads, text.split("\n")[:-1]):
            del each["metric"]["__name__"]
            values = found.setdefault(json.dumps(each["metric"], sort_keys=True), {})
            values |= {t / 1e3: v for t, v in zip(each["timestamps"], each["values"], strict=True)}
        return [(json.loads(tags), values) for tags, values in found.items()]


class Scripted(ThreadingHTTPServer):
    """`answer(lines)` gives a status and a text. `lines` has those that were taken."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/write?db=site"
        self.lines, self.requests, self.answer = [], [], lambda _lines: (204, "")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        lines = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"]))).decode().split("\n")
        self.server.requests.append((self.path, self.headers))
        status, text = self.server.answer(lines)
        if status < 300:
            self.server.lines += (line for line in lines if "_probe " not in line)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
