import pytest

from gateway_providers.adapters import ADAPTERS


@pytest.mark.parametrize(
    ("provider", "timings", "seconds"),
    [
        (
            "ollama",
            {"load_duration": 2 * 10**9, "prompt_eval_duration": 5 * 10**8, "eval_duration": 0},
            {"load": 2.0, "prompt": 0.5, "generation": 0.0},
        ),
        (
            "llamacpp",
            {"prompt_ms": 500.0, "predicted_ms": 250},
            {"prompt": 0.5, "generation": 0.25},
        ),
        ("llamacpp", {"prompt_ms": "500", "predicted_ms": -1}, {}),
        (
            "lmstudio",
            {"time_to_first_token": 0.5, "generation_time": 2},
            {"prompt": 0.5, "generation": 2},
        ),
    ],
)
def test_each_servers_timings_become_seconds(provider, timings, seconds):
    assert ADAPTERS[provider].read_durations(timings) == seconds
