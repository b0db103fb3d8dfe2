"""A file becomes the model that it describes, or an error that says where it is wrong."""

import contextlib
import re
import traceback
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from gateway_model import LocalGatewayChatModel
from gateway_model.config import Config, ConfigError
from gateway_model.config.build import file_keys
from gateway_model.config.document import MAX_BYTES
from tests.support.fake_replies import error
from tests.support.fake_server import FakeServer

from_config = LocalGatewayChatModel.from_config
SECRET = "sk-hunter2hunter2"
CLEAN = """\
version: 1
default: main
models:
  main:
    model: qwen3:8b
    temperature: 0.6
    reasoning: off
    stop: [no, é]
    capabilities: {vision: no, window: 8192}
  other:
    model: 1.10
"""


def failure(*arguments, **overrides):
    with pytest.raises(ConfigError) as raised:
        from_config(*arguments, **overrides)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None or raised.value.__suppress_context__
    return str(raised.value)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "  # note\n").encode(),
        f"---\n{CLEAN}".rstrip().encode(),
    ],
    ids=["clean", "bom", "utf-16", "bom-crlf", "comments", "marker"],
)
def test_a_file_reads_the_same_however_it_was_saved(write, saved):
    write(saved)
    model = from_config()
    assert (model.model, model.temperature, model.reasoning) == ("qwen3:8b", 0.6, False)
    assert (model.stop, model.context_window) == (["no", "é"], 8192)
    assert model.profile["image_inputs"] is False
    assert from_config("other").model == "1.10"


def test_settings_and_variables_reach_the_server(write, fake, monkeypatch):
    monkeypatch.setenv("KEY", f"{SECRET}\n")
    monkeypatch.setenv("LAYERS", "12")
    path = write(f"""
        models:
          qwen3:8b:
            base_url: {fake.url}
            api_key: ${{KEY}}
            default_headers: {{X-Team: 007}}
            affinity_header: off
            max_tokens: ${{UNSET:-50}}
            extra_body:
              layers: ${{LAYERS}}
              kinds: [off, "off", 1e-3, 007, 2024-01-01, null, "$${{HOME}}"]
    """)
    from_config(path=path, seed=3).invoke("hi")
    [sent] = fake.chat_requests
    assert (sent.headers["authorization"], sent.headers["x-team"]) == (f"Bearer {SECRET}", "007")
    assert not {"x-session-id", "off"} & set(sent.headers)
    assert (sent.body["max_tokens"], sent.body["seed"], sent.body["layers"]) == (50, 3, 12)
    assert sent.body["kinds"] == [False, "off", 0.001, "007", "2024-01-01", None, "${HOME}"]


def test_declared_capabilities_gate_what_is_sent(write, fake):
    write(f"""
        models:
          qwen3:8b:
            base_url: {fake.url}
            reasoning: high
            capabilities: {{thinking: no, tools: no}}
    """)
    from_config().bind_tools([{"name": "ping", "parameters": {}}]).invoke("hi")
    assert not {"reasoning_effort", "tools"} & set(fake.chats[0])


def test_fallbacks_and_the_summary_model_are_other_entries(write, fake):
    fake.default = error(503, "busy")
    with FakeServer(model="small") as spare:
        write(f"""
            models:
              main: &main
                model: qwen3:8b
                base_url: {fake.url}
                max_retries: 0
                fallbacks: small
                summary_model: small
              small:
                <<: *main
                model: small
                base_url: {spare.url}
                fallbacks:
                summary_model:
        """)
        model = from_config("main")
        assert model.invoke("hi").response_metadata["model_name"] == "small"
    assert (model.summary_model.model, model.summary_model.max_retries) == ("small", 0)


def test_the_order_in_which_a_file_is_found(write, user_folder, tmp_path, monkeypatch):
    assert "There is no gateway-models.yaml" in failure()
    (user_folder / "gateway-models.yml").write_text("models: {users: }")
    assert from_config().model == "users"
    write("models: {working: }")
    assert from_config().model == "working"
    for name in ("variable", "argument"):
        (tmp_path / name).write_text(f"models: {{{name}: {{ca_bundle: ca.pem}}}}")
    monkeypatch.setenv("LOCAL_GATEWAY_CONFIG", str(tmp_path / "variable"))
    assert from_config().model == "variable"
    assert from_config(path="../argument").ca_bundle.resolve() == tmp_path / "ca.pem"
    assert "missing.yaml can't be read" in failure(None, "missing.yaml")


def test_an_unset_variable_stops_only_the_model_that_needs_it(write):
    write("models:\n  a:\n  b:\n    api_key: ${NOT_SET}\n")
    assert from_config("a").model == "a"
    assert "line 4, models.b.api_key: The environment variable NOT_SET is unset" in failure("b")
    assert from_config("b", api_key=None).model == "b"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("temprature: 1", r"line 4, models\.a\.temprature: .* 'temperature'"),
        ("num_ctx: 1", r"line 4, .* 'context_window'"),
        ("http_client: x", "Unknown key"),
        ("temperature: 0,6", r"line 4, models\.a\.temperature: .*valid number"),
        ("reasoning: lots", r"line 4, .*boolean.*'low'"),
        ("provider: olama", r"line 4, .* 'ollama'"),
        ("capabilities: {tool: no}", r"capabilities\.tool: .* 'tools'"),
        ("capabilities: {window: 8k}", r"capabilities\.window: .*integer"),
        ("capabilities: [tools]", "Expected indented"),
        ("capabilities: {window: 1}\n    context_window: 2", "line 5, .*differs"),
        ("fallbacks: [bee2]", r"line 4, models\.a\.fallbacks: .* 'bee'"),
        ("fallbacks: [a]", "cycle: a -> a"),
        ("summary_model: loop", "cycle: a -> loop -> a"),
        ("summary_model: [bee, bee]", "one name"),
        ("seed: 2", "line 4, .*already on line 3"),
        ("\ttop_k: 2", "line 4: .*not tabs"),
        ("top_k 2\n    top_p: 1", "line 4: "),
        ("api_key: $KEY", r"as \$\{NAME\}"),
        ("api_key: ${KEY", r"Write \$\{NAME\}"),
        ("default_headers: {a: ${KEY}}", "quote a reference"),
        ("api_key: !!python/object/apply:os.mkdir [ran]", "tags are not read"),
        (f"api_key: *{SECRET}", "alias"),
        (f"api_key: !{SECRET} x", "tags"),
        (f"api_key: '{SECRET}", "line 4: "),
        (f"api_key: {SECRET}: x", "line 4: "),
        (f"api_key: [{SECRET}]", r"line 4, models\.a\.api_key"),
        (f"base_url: ftp://me:{SECRET}@localhost", r"models\.a\.base_url: .*http://"),
        (f"default_headers: {{X-Key:{SECRET}}}", "X-Key:…: .*space after the colon"),
        (r'ca_bundle: "C:\Users\me"', "single quotes"),
        (r'model: "\UFFFFFFFF"', "single quotes"),
        ('"\\e[2J": 1', r"\\x1b\[2J"),
    ],
)
def test_an_error_gives_the_place_and_the_way_out(write, line, expected):
    path = write(f"models:\n  a:\n    seed: 1\n    {line}\n  bee:\n  loop: {{fallbacks: [a]}}\n")
    message = failure("a")
    assert message.startswith(str(path))
    assert re.search(expected, message), message
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("", None, "no models"),
        ("version: 2\nnew_key: 1", None, "is version 2, .*Upgrade"),
        ("version: one", None, "version: 1"),
        ("model: {a: }", None, "Did you mean 'models'"),
        ("models: [a]", None, "Expected indented"),
        ("```yaml\nmodels: {a: }\n```", None, "Markdown"),
        ("version:\xa01\nmodels: {a: }", None, "no-break space"),
        ("default:\nmodels: {a: , b: }", None, "one of: a, b"),
        ("models: {coder: }", "Codr", "Did you mean 'coder'"),
        ("default: codr\nmodels: {coder: }", None, "line 1, default: .* 'coder'"),
        (b"models: {caf\xe9: }", None, "UTF-8"),
        pytest.param("#" * (MAX_BYTES + 1), None, "limit of 256 KB", id="large"),
        pytest.param("[" * 5_000, None, "nested", id="deep"),
        ("models: &a {a: *a}", None, "alias of itself"),
    ],
)
def test_a_fault_of_the_whole_file(write, text, name, expected):
    write(text)
    assert re.search(expected, failure(name))


def test_aliases_and_chains_cannot_grow_without_bound(write):
    levels = (f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12))
    write("\n".join(["l0: &l0 x", *levels]))
    assert "too large" in failure()
    write("models:\n" + "".join(f"  m{n}: {{fallbacks: m{n + 1}}}\n" for n in range(99)))
    assert "chained" in failure("m0")


@pytest.mark.parametrize("override", [{"temperature": -1}, {"temprature": 1}])
def test_a_bad_override_is_not_blamed_on_the_file(write, override):
    write("models: {a: {temperature: 1}}")
    with pytest.raises(ValidationError, match="temperature"):
        from_config(**override)


def test_a_base_url_of_none_leaves_the_entry_on_its_own_server(write, fake):
    path = write(f"models: {{a: {{base_url: '{fake.url}', api_key: {SECRET}}}}}")
    assert str(from_config(path=path, base_url=None).server.address) == fake.url


REUSING_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
PIECES = [*"{}[]:,-&*!|>'\"#?\n\t ", "\n  ", "a", "<<", "${", "fallbacks", "capabilities", "window"]


@REUSING_FIXTURES
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_or_refused_clearly(write, text):
    path = write(f"models:\n a:\n  {text}".encode())
    with contextlib.suppress(ConfigError):
        assert Config(path, trusted=True).entries("a", {})[-1].name == "a"


@REUSING_FIXTURES
@given(st.text(min_size=1).filter(lambda text: "$" not in text and "%" not in text))
def test_any_model_id_survives(write, model):
    path = write(yaml.safe_dump({"models": {"a": {"model": model}}}).encode())
    assert Config(path, trusted=True).entries("a", {})[-1].arguments["model"] == model


def test_the_manual_lists_every_key_and_its_example_builds(write, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
    assert [key for key in file_keys(LocalGatewayChatModel) if f"`{key}`" not in page] == []
    monkeypatch.setenv("GATEWAY_KEY", SECRET)
    config = Config(write(re.search(r"(?s)```yaml\n(.*?)```", page)[1]), trusted=True)
    for name in config.nodes:
        entry = config.entries(name, {})[-1]
        model = from_config(name, config.path, base_url=None, fallbacks=[], summary_model=None)
        assert model.model == entry.arguments["model"]
