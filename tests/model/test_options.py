import pytest

from gateway_model import LocalGatewayChatModel


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("stream_usage", "Leave it out"),
        ("num_ctx", "'context_window'"),
        ("num_batch", "extra_body"),
        ("store", "extra_body"),
        ("default_query", "base_url"),
        ("format", "with_structured_output"),
        ("temprature", "'temperature'"),
    ],
)
def test_an_unknown_argument_says_what_to_do(name, advice):
    with pytest.raises(ValueError, match=f"Unknown argument '{name}'.*{advice}"):
        LocalGatewayChatModel(model="m", **{name: 1})
