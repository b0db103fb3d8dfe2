import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gateway_providers.address import parse_address

CHAT = "/v1/chat/completions"


@pytest.mark.parametrize(
    ("typed", "root"),
    [
        ("http://localhost:8000", "http://localhost:8000"),
        ("localhost:8000/v1/", "http://localhost:8000"),
        (' "HTTP://LocalHost:8000/v1/chat/completions"\r\n', "http://localhost:8000"),
        ("http://localhost:8000/v1/models", "http://localhost:8000"),
        ("http://localhost:1234/chat/completions", "http://localhost:1234"),
        ("http://localhost:1234/api/v0", "http://localhost:1234"),
        ("http://box:11434/api/chat", "http://box:11434"),
        ("http://box:11434/api/", "http://box:11434"),
        ("https://gateway.example/team/llm/v1", "https://gateway.example/team/llm"),
        ("https://gateway.example/api/v1", "https://gateway.example/api"),
        ("gateway.example:443/llm", "https://gateway.example/llm"),
        ("http://box", "http://box"),
        ("box", "http://box:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("9000", "http://127.0.0.1:9000"),
        ("::", "http://[::1]:11434"),
        ("[::]:9000", "http://[::1]:9000"),
        ("http://bücher.example:1/a b", "http://xn--bcher-kva.example:1/a%20b"),
    ],
)
def test_a_typed_url_means_its_root(typed, root):
    address = parse_address(typed, [11_434])[0]
    assert (str(address), address.url(CHAT)) == (root, root + CHAT)


@pytest.mark.parametrize(
    "base",
    ["https://gateway.example/v1beta/openai", "https://gateway.example/openai/deployments/x"],
)
def test_a_gateway_without_v1_keeps_its_path_and_query(base):
    address = parse_address(f"{base}/?api-version=7")[0]
    assert address.url(CHAT) == f"{base}/chat/completions?api-version=7"


def test_a_bare_host_is_guessed_on_each_port():
    assert [(a.port, a.guessed) for a in parse_address("localhost", [1, 2])] == [
        (1, True),
        (2, True),
    ]
    assert str(parse_address("llm.example/v1", [1, 2])[0]) == "https://llm.example"


def test_credentials_are_kept_but_never_shown():
    address = parse_address("http://ann:p%40ss@box:1/v1?key=k3y")[0]
    assert address.credentials == ("ann", "p@ss")
    assert not any(secret in f"{address} {address!r}" for secret in ("ann", "ss@", "k3y"))


@pytest.mark.parametrize(
    "typed", ["ftp://box", "http://", "box:port", "box:99999", "my box:1", "http://u:hunter2/x@box"]
)
def test_what_is_no_address_is_refused_without_being_quoted(typed):
    with pytest.raises(ValueError, match="Write it like") as raised:
        parse_address(typed)
    assert "hunter2" not in str(raised.value)


@given(
    st.sampled_from(["", "http://", "https://"]),
    st.sampled_from(["", "bob:", ":"]),
    st.text(st.sampled_from("/?#@:\\[]%. 1p"), max_size=5),
    st.text(st.sampled_from("/?#@:\\[]%. 1p"), max_size=5),
)
@example("http://", "bob:", "p@ss/", "")
@example("http://", "bob:", "12/", "")
@example("", "bob:", "12#", "/")
def test_no_password_is_ever_read_as_the_address(scheme, user, before, after):
    try:
        shown = repr(parse_address(f"{scheme}{user}{before}hunter2{after}@box:1/v1"))
        assert "host='box', port=1," in shown
    except ValueError as error:
        shown = str(error)
    assert "hunter2" not in shown


@given(st.text(st.sampled_from("htps:/[]@?#.%ab01 \n-é")))
def test_any_text_is_refused_or_gives_a_root_that_reads_back(text):
    try:
        address = parse_address(text, [1])[0]
    except ValueError:
        return
    again = parse_address(str(address))[0]
    assert (again.scheme, again.host, again.port) == (address.scheme, address.host, address.port)
