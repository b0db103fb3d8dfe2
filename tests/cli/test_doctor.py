"""`gateway-model doctor`: each fault is found, with its fix, and the exchanges can be replayed."""

import json
from dataclasses import replace

import pytest
from langchain_core import exceptions

from tests.support.fake_replies import Raw, Say, error
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.real_servers import llama_server
from tests.support.recordings import load, observe, replay

KEY = "sk-hunter2/hunter&2"
READ = ("read_file", {"file_path": "/notes.md"})


def good_model(chat):
    said = json.dumps(chat["messages"])
    thinking_off = chat.get("think") is False or chat.get("reasoning_effort") == "none"
    thinking_off |= chat.get("chat_template_kwargs") == {"enable_thinking": False}
    thought = "" if thinking_off else "Let me think."
    if "tamarind" in said:
        return Say("It is tamarind.")
    if "/notes.md" in said and "tools" in chat:
        return Say(reasoning=thought, calls=[READ], input_tokens=1_500)
    if "/notes.md" in said:
        return Say(f"<tool_call>{json.dumps({'name': READ[0], 'arguments': READ[1]})}</tool_call>")
    return Say('{"answer": 4}', thought)


@pytest.fixture
def doctor(command):
    def doctor(server, *options, model=good_model):
        server.default = model
        result = command("doctor", server.model, "--base-url", server.url, "--json", *options)
        report = json.loads(result.stdout)
        assert result.exit_code == (not report["ok"])
        return {finding["check"]: finding for finding in report["findings"]} | {"ok": report["ok"]}

    return doctor


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_good_model_passes_and_every_probe_is_capped(doctor, provider):
    with FakeServer(provider) as server:
        found = doctor(server)
    assert found.pop("ok")
    unsure = {check for check, finding in found.items() if finding["status"] != "ok"}
    timed = {"prefix cache", "speed"}
    assert unsure - timed == ({"window"} if provider == "openai-compatible" else set())
    assert found["window"]["data"]["first_turn"] == 1_500
    assert found["reasoning"]["data"]["off_switch"]
    assert found["profile"]["data"]["key"] == "gateway:qwen3:8b"
    for chat in server.chats:
        assert (chat.get("max_tokens") or chat["options"]["num_predict"]) <= 1_024


@pytest.mark.parametrize(
    ("provider", "fix"),
    [
        ("vllm", "--max-model-len 32768"),
        ("llamacpp", "--ctx-size 32768"),
        ("lmstudio", "--context-length 32768"),
        ("ollama", "context_window=32768"),
    ],
)
def test_a_window_too_small_for_an_agent(doctor, provider, fix):
    with FakeServer(provider, window=2_048) as server:
        found = doctor(server)
    assert (found["ok"], found["window"]["status"]) == (False, "fail")
    assert fix in found["window"]["fix"]


def test_a_max_tokens_that_takes_the_window(doctor, fake):
    window = doctor(fake, "--max-tokens", 32_000)["window"]
    assert (window["status"], "max_tokens=8192" in window["fix"]) == ("fail", True)


def test_a_model_that_calls_no_tool_and_keeps_thinking(command, fake):
    fake.default = Say("It is [bold]42.", "Hmm.")
    result = command("doctor", "--base-url", fake.url)
    assert result.exit_code == 1
    for words in ("called no tool", "does not turn it off", "not follow the schema", "Fix: "):
        assert words in result.stdout
    assert result.stdout.endswith("An agent could not work.\n")


def test_one_unlucky_sample_is_only_a_warning(doctor, fake):
    unlucky = [Say("It is 42.")]

    def model(chat):
        return unlucky.pop() if unlucky and "/notes.md" in json.dumps(chat) else good_model(chat)

    found = doctor(fake, model=model)
    assert (found["ok"], found["tool call"]["status"]) == (True, "warn")


def test_a_guards_read_is_not_credited_to_the_model(doctor, fake):
    def never_calling(chat):
        return Say("I can't access files.") if (said := good_model(chat)).calls else said

    finding = doctor(fake, model=never_calling)["tool call"]
    assert (finding["status"], finding["data"]["right_call"]) == ("warn", False)
    assert "a guard had read the file" in finding["summary"]


def test_a_word_found_with_another_tool_counts(doctor, fake):
    def searching(chat):
        grep = ("grep", {"pattern": "code word", "output_mode": "content"})
        return Say(calls=[grep]) if (said := good_model(chat)).calls else said

    assert doctor(fake, model=searching)["tool call"]["status"] == "ok"


def test_replies_cut_by_the_users_limit_are_not_blamed_on_the_model(doctor, fake):
    finding = doctor(fake, "--max-tokens", 4, model=Say("I will", finish="length"))["tool call"]
    assert (finding["status"], "Raise max_tokens" in finding["fix"]) == ("fail", True)


def behind_a_template(drops):
    """A good model on a server that counts a token for each word that its template keeps."""

    def model(chat):
        role = {"system prompt": "system", "earlier calls": "assistant", "tool results": "tool"}
        kept = [message for message in chat["messages"] if message["role"] != role.get(drops)]
        words = json.dumps([kept, drops != "tools" and chat.get("tools")]).split()
        return replace(good_model(chat), input_tokens=len(words))

    return model


@pytest.mark.parametrize("part", ["system prompt", "tools", "earlier calls", "tool results"])
def test_a_part_that_the_template_drops_is_not_blamed_on_the_model(doctor, part):
    with FakeServer("lmstudio") as server:
        found = doctor(server, model=behind_a_template(part))
    assert (found["ok"], found["template"]["data"]["lost"]) == (False, [part])
    assert "tool call" not in found


def test_a_whole_template_passes_and_constant_counts_prove_nothing(doctor, fake):
    assert doctor(fake, model=behind_a_template(None))["template"]["data"]["lost"] == []
    assert doctor(fake)["template"]["data"]["lost"] is None


def test_a_first_turn_too_small_to_hold_the_tools_does_not_pass(doctor, fake):
    window = doctor(fake, model=lambda chat: replace(good_model(chat), input_tokens=15))["window"]
    assert (window["status"], "can't hold the tools" in window["summary"]) == ("warn", True)


@pytest.mark.parametrize(("text", "finish"), [("", "length"), ("", "stop"), ("It is", "length")])
def test_thinking_without_a_whole_answer_has_no_ratio(doctor, fake, text, finish):
    def model(chat):
        said = good_model(chat)
        return Say(text, "Hmm.", finish=finish) if said.reasoning and not said.calls else said

    finding = doctor(fake, model=model)["reasoning"]
    assert (finding["status"], finding["data"]["per_answer_token"]) == ("warn", None)
    assert "no whole answer" in finding["summary"]


def refusing_tools(chat):
    return error(400, "needs --enable-auto-tool-choice") if "tools" in chat else good_model(chat)


def test_emulated_tools_name_the_flags(doctor, fake):
    found = doctor(fake, model=refusing_tools)
    assert "--tool-call-parser" in found["tool format"]["fix"]
    assert found["tool call"]["status"] == "ok"


@pytest.mark.parametrize(("cached", "status"), [(0, "warn"), (9, "ok")])
def test_prefix_reuse_goes_by_the_servers_count(doctor, fake, cached, status):
    def counting(chat):
        reply = good_model(chat).render(chat, native=False)
        details = f'"usage": {{"prompt_tokens_details": {{"cached_tokens": {cached}}}, '
        return replace(reply, parts=[part.replace('"usage": {', details) for part in reply.parts])

    finding = doctor(fake, model=counting)["prefix cache"]
    assert (finding["status"], "--enable-prefix-caching" in finding["fix"]) == (status, not cached)


def test_streams_without_usage(doctor, fake):
    def uncounted(chat):
        reply = good_model(chat).render(chat, native=False)
        return replace(reply, parts=[part for part in reply.parts if '"choices": []' not in part])

    assert "include_usage" in doctor(fake, model=uncounted)["streamed usage"]["fix"]


def test_a_model_that_runs_elsewhere(doctor):
    with FakeServer("ollama") as server:
        row = {"name": server.model, "remote_host": "https://ollama.example"}
        server.routes["/api/tags"] = {"models": [row]}
        assert doctor(server)["location"]["data"] == {"off_machine": True}


def test_a_fallback_does_not_hide_a_dead_server(command, fake, folder):
    (folder / "gateway-models.yaml").write_text(
        "default: a\nmodels:\n  a: {fallbacks: b, max_retries: 0}\n"
        f"  b: {{model: 'qwen3:8b', base_url: '{fake.url}'}}\n"
    )
    assert command("doctor").exit_code == 1
    assert fake.chats == []


def test_json_also_when_there_is_no_server(command):
    report = json.loads(command("doctor", "--json").stdout)
    assert (report["ok"], report["findings"][0]["check"]) == (False, "server")


def test_no_secret_is_printed_or_saved_even_when_echoed(command, fake, folder, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("TENANT", "tenant-swordfish")
    (folder / "models.yaml").write_text(
        f"models:\n  qwen3:8b:\n    base_url: http://me:pass-swordfish@127.0.0.1:{fake.port}"
        "?sig=query-swordfish\n    api_key: ${KEY}\n    default_headers: {x-a: head-swordfish}\n"
        "    extra_body: {tenant: '${TENANT}', auth: {token: body-swordfish}}\n"
    )

    def echo(_):
        sent = fake.requests[-1]
        said = json.dumps({"error": f"bad key {sent.path} {sent.headers} pass-swordfish"})
        return Raw([said.replace("&", r"\u0026")], 401)

    fake.default = echo
    result = command("doctor", "--config", "models.yaml", "--save", "saved")
    assert (result.exit_code, "LOCAL_GATEWAY_API_KEY" in result.stdout) == (1, True)
    [chat] = (folder / "saved").glob("*completions*")
    assert load(chat)["expect"] == {"error": "ModelAuthenticationError"}
    everything = result.output + "".join(path.read_text() for path in chat.parent.iterdir())
    assert "swordfish" not in everything
    assert "hunter" not in everything
    assert "not empty" in command("doctor", "--save", "saved").stderr


def replayed(folder):
    """Replay each saved chat, and return what each was expected to become."""
    chats = [path for path in sorted(folder.iterdir()) if "expect" in load(path)]
    for path in chats:
        if name := load(path)["expect"].get("error"):
            with pytest.raises(getattr(exceptions, name)):
                replay(path)
        else:
            assert observe(replay(path)) == load(path)["expect"]
    return [load(path)["expect"] for path in chats]


@pytest.mark.parametrize(
    ("provider", "model"), [*((name, good_model) for name in PROVIDERS), ("vllm", refusing_tools)]
)
def test_saved_exchanges_replay(doctor, folder, provider, model):
    with FakeServer(provider) as server:
        doctor(server, "--save", "saved", model=model)
    expected = replayed(folder / "saved")
    assert len(expected) == len(server.chats)
    assert [{"name": READ[0], "args": READ[1]}] in [each.get("tool_calls") for each in expected]


def test_on_a_real_server(command, real_server, folder):
    # The cue makes the scripted model read /notes.md.
    text = "models: {scripted: {harness_profile: {system_prompt_suffix: '[tool]'}}}"
    (folder / "gateway-models.yaml").write_text(text)
    words = ["scripted", "--base-url", real_server.url, "--json", "--save", "saved"]
    report = json.loads(command("doctor", *words, "--max-tokens", 128).stdout)
    data = {finding["check"]: finding["data"] for finding in report["findings"]}
    assert report["ok"]
    assert data["server"]["provider"] == real_server.provider
    assert data["template"]["lost"] == []
    assert data["tool format"]["native"]
    assert data["tool call"]["right_call"]
    assert "All done." in [each.get("text") for each in replayed(folder / "saved")]
    assert load(min((folder / "saved").iterdir()))["version"]


@pytest.mark.live
def test_a_real_template_without_tools(command):
    with llama_server(tools=False) as server:
        result = command("doctor", "--base-url", server.url, "--max-tokens", 32)
    assert "--chat-template-file" in result.stdout


@pytest.mark.live
def test_a_real_gguf_without_a_template_is_not_blamed_on_the_model(command, ollama_server):
    model = ollama_server.create("bare", 'FROM scripted\nTEMPLATE "{{ .Prompt }}"\n')
    report = json.loads(command("doctor", model, "--base-url", ollama_server.url, "--json").stdout)
    last = report["findings"][-1]
    assert (last["check"], last["status"], "TEMPLATE" in last["fix"]) == ("template", "fail", True)
