"""What a company gateway asks for: rotating keys, headers, its own CA, and request ids."""

import datetime
import ipaddress
import itertools
import ssl
from pathlib import Path

import certifi
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import SecretStr

from gateway_model import errors
from tests.support.fake_replies import Say, delta, error, event
from tests.support.wires import PATIENCE, WatchedServer, default_ways, every_way, sse


def sent(server, header):
    return [request.headers.get(header) for request in server.chat_requests]


@every_way
@pytest.mark.parametrize("wrap", [str, SecretStr, "{}\n".format], ids=["str", "secret", "file"])
def test_a_key_function_is_asked_for_each_request(way, server, wrap):
    def rotate(body):
        return error(503, "busy") if len(server.chats) == 1 else Say("Fine.")

    server.default = rotate
    model = way.model(server, api_key=lambda: wrap(f"key-{len(server.chats)}"))
    way.ask(model), way.ask(model)
    assert sent(server, "authorization") == ["Bearer key-0", "Bearer key-1", "Bearer key-2"]


@default_ways
@pytest.mark.parametrize("wrapped", [False, True], ids=["async-def", "lambda"])
def test_an_async_key_function_serves_async_calls(way, server, wrapped):
    async def fetch():
        return f"key-{len(server.chats)}"

    model = way.model(server, api_key=(lambda: fetch()) if wrapped else fetch)
    if way.on_aiohttp:
        way.ask(model), way.ask(model)
        assert sent(server, "authorization") == ["Bearer key-0", "Bearer key-1"]
    else:
        with pytest.raises(errors.InvalidRequestError, match="Use ainvoke"):
            way.ask(model)
        assert server.requests == []


@default_ways
def test_a_rotated_key_is_hidden_too(way, server):
    keys = (f"sk-rotating-{number}" for number in itertools.count())
    server.default = lambda body: error(500, str(sent(server, "authorization")))
    with pytest.raises(errors.ServerError, match=r"\*\*\*") as caught:
        way.ask(way.model(server, api_key=lambda: next(keys)))
    assert "rotating" not in str(caught.value)


@every_way
def test_a_calls_headers_lie_over_the_models_for_that_call(way, server):
    model = way.model(server, default_headers={"X-Team": "search", "X-Cost-Centre": "1"})
    way.ask(model, extra_headers={"x-cost-centre": "2", "X-User": "u7"})
    way.ask(model)
    assert sent(server, "x-team") == ["search", "search"]
    assert sent(server, "x-cost-centre") == ["2", "1"]
    assert sent(server, "x-user") == ["u7", None]
    assert "extra_headers" not in server.chats[0]


@every_way
def test_the_request_id_is_in_errors(way, server):
    broken = sse(event({"error": "out of memory"}), headers={"x-litellm-call-id": "req-2"})
    model = way.model(server.reply(error(400, "no", x_request_id="req-1"), broken), max_retries=0)
    for request_id in ("req-1", "req-2"):
        with pytest.raises(errors.GatewayError, match=f"Request id: {request_id}") as caught:
            way.ask(model)
        assert caught.value.request_id == request_id


@every_way
def test_a_request_id_that_the_caller_chose_is_no_secret(way, server):
    server.reply(error(400, "no", x_request_id="mine-123"))
    with pytest.raises(errors.InvalidRequestError, match="Request id: mine-123"):
        way.ask(way.model(server), extra_headers={"X-Request-ID": "mine-123"})


@every_way
def test_the_users_client_carries_every_request(way, server):
    for client in way.clients.values():
        client.headers["x-via"] = "mine"
    way.ask(way.model(server))
    assert {r.headers.get("x-via") for r in server.requests} == {"mine" if way.clients else None}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, with its key beside it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Test gateway")])
    day, address = datetime.timedelta(days=1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    path, pem = tmp_path_factory.mktemp("tls") / "ca.pem", serialization.Encoding.PEM
    path.write_bytes(signed.public_bytes(pem))
    path.with_suffix(".key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


@pytest.fixture
def secure(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with WatchedServer(tls=context) as server:
        yield server


@default_ways
def test_ca_bundle_is_trusted_by_that_model_alone(way, secure, certificate):
    assert way.ask(secure.chat_model(ca_bundle=certificate)).text == "Hello."
    with pytest.raises(errors.UnreachableError, match="as ca_bundle"):
        way.ask(secure.chat_model())
    assert len(secure.chats) == 1


@default_ways
def test_a_replaced_ca_bundle_is_read_again(way, secure, certificate, tmp_path):
    bundle = tmp_path / "bundle.pem"
    bundle.write_bytes(Path(certifi.where()).read_bytes())
    with pytest.raises(errors.UnreachableError, match="as ca_bundle"):
        way.ask(secure.chat_model(ca_bundle=bundle))
    bundle.write_bytes(certificate.read_bytes())
    assert way.ask(secure.chat_model(ca_bundle=bundle)).text == "Hello."


@default_ways
def test_ca_bundle_does_not_excuse_the_wrong_name(way, secure, certificate):
    model = secure.chat_model(base_url=f"https://localhost:{secure.port}", ca_bundle=certificate)
    with pytest.raises(errors.UnreachableError, match="mismatch"):
        way.ask(model)


@default_ways
@pytest.mark.parametrize("suffix", [".missing", ".key"])
def test_an_unusable_ca_bundle_is_named(way, secure, certificate, suffix):
    with pytest.raises(errors.InvalidRequestError, match="ca_bundle"):
        way.ask(secure.chat_model(ca_bundle=certificate.with_suffix(suffix)))


@pytest.mark.parametrize("own_client", [False, True])
def test_leaving_a_stream_over_tls_closes_it(secure, certificate, own_client):
    secure.reply(sse(delta(content="So"), ending="hang"))
    with httpx.Client(
        verify=ssl.create_default_context(cafile=certificate), trust_env=False
    ) as own:
        trust = {"http_client": own} if own_client else {"ca_bundle": certificate}
        assert next(secure.chat_model(**trust).stream("hi")).text == "So"
        assert secure.client_left.wait(PATIENCE)


@pytest.mark.filterwarnings("error")
def test_a_key_function_that_raises_is_left_for_the_first_call(server):
    model = server.chat_model(api_key=lambda: {}["key"])
    with pytest.raises(KeyError):
        model.invoke("hi")
