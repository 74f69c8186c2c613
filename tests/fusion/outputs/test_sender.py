"""Posting to a server on loopback, with and without TLS."""

import gzip
import ssl

import pytest

from hushwire_fusion.config import Destination
from hushwire_fusion.outputs.sender import Sender, Unavailable
from hushwire_fusion.setup.certificates import certify
from tests.support.destinations import Scripted

BODY = gzip.compress(b"a line")


@pytest.mark.parametrize(
    ("rest", "target"),
    [("", "/"), ("?key=1", "/?key=1"), ("/hook?a=b%20c#part", "/hook?a=b%20c")],
)
def test_a_request_names_the_path_and_query_alone(rest, target):
    with Scripted() as server:
        Sender(Destination(name="out", url=f"http://127.0.0.1:{server.server_port}{rest}"), {}).post(BODY)
    assert [path for path, _ in server.requests] == [target]


@pytest.mark.parametrize(
    ("address", "trusted", "problem"),
    [
        ("127.0.0.1", True, None),
        ("127.0.0.1", False, "certificate verify failed"),
        ("localhost", True, "IP address mismatch"),
    ],
)
def test_over_tls_only_a_server_with_the_right_certificate_gets_anything(tmp_path, address, trusted, problem):
    for file in certify(tmp_path, "server", [address]):
        file.path.write_text(file.text)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    with Scripted(tls) as server:
        config = Destination(name="out", url=server.url, ca_file=tmp_path / "ca.crt" if trusted else None)
        sender = Sender(config, {})
        if problem:
            with pytest.raises(Unavailable, match=problem):
                sender.post(BODY)
        else:
            sender.post(BODY)
    assert server.lines == ([] if problem else ["a line"])
