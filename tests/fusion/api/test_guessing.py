import base64
import random
import uuid

import pytest
from fastapi import HTTPException, Request

from hushwire.errors import InputError
from hushwire_fusion.api import guessing
from hushwire_fusion.api.access import COOKIE, Access
from hushwire_fusion.api.guessing import FREE_GUESSES, GUESS_INTERVAL_S, Guesses, is_guessable
from hushwire_fusion.config import HttpConfig

TOKEN = "kT4-w9Zq1xLm7Rb2"


@pytest.mark.parametrize("variable", ["HUSHWIRE_API_TOKEN", "HUSHWIRE_READ_TOKEN"])
@pytest.mark.parametrize("token", ["2718", "hunter2", "password1234", "a" * 40, "1234567890" * 4, "test" * 8])
def test_a_guessable_token_is_refused_at_start(monkeypatch, variable, token):
    monkeypatch.setenv(variable, token)
    with pytest.raises(InputError, match="enough to guess") as refusal:
        Access(HttpConfig(), lambda: 0)
    assert token not in str(refusal.value)


def test_the_usual_random_tokens_are_accepted():
    rng = random.Random(0)
    for _ in range(1000):
        data = rng.randbytes(24)
        made = (
            data.hex().upper(),
            data[:12].hex(),
            base64.b64encode(data[:12]).decode(),
            uuid.UUID(bytes=data[:16]),
        )
        assert not any(is_guessable(str(token)) for token in made)


@pytest.mark.parametrize("header", [("authorization", "Bearer guess{}"), ("cookie", COOKIE + "=9.guess{}")])
def test_wrong_tokens_are_logged_and_slowed_by_address(monkeypatch, caplog, header):
    def role(address, name, value):
        headers = [(name.encode(), value.encode())]
        return access.role(Request({"type": "http", "headers": headers, "client": (address, 1)}))

    monkeypatch.setenv("HUSHWIRE_API_TOKEN", TOKEN)
    monkeypatch.setattr(guessing, "GUESS_INTERVAL_S", 3600)
    access, (name, value) = Access(HttpConfig(), lambda: 0), header
    for number in [0] * 50 + list(range(FREE_GUESSES)):
        assert role("127.0.0.2", name, value.format(number)) is None
    with pytest.raises(HTTPException, match="429"):
        role("127.0.0.2", "authorization", f"Bearer {TOKEN}")
    assert role("127.0.0.3", "authorization", f"Bearer {TOKEN}") == "operator"
    assert caplog.text.count("from '127.0.0.2'") == FREE_GUESSES
    assert "guess0" not in caplog.text


@pytest.mark.parametrize("addresses", [1, 1000])
def test_guesses_are_few_from_any_number_of_addresses(monkeypatch, addresses):
    monkeypatch.setattr(guessing, "MOST_ADDRESSES", 3)
    now, answered = 0, 0
    guesses = Guesses(lambda: now)
    for number in range(1000):
        now = number / 10
        try:
            guesses.admit(str(number % addresses))
        except HTTPException:
            continue
        guesses.note_wrong(str(number % addresses), str(number))
        answered += 1
    assert 100 / GUESS_INTERVAL_S <= answered <= 100 / GUESS_INTERVAL_S + FREE_GUESSES + 3
