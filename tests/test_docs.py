"""The manual's Python runs, its links lead somewhere, and the public names stay as they are."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import gateway_model
import gateway_providers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```python\n((?:.*\n)*?)```", re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_a_pages_python_runs(page, fake, tmp_path, monkeypatch):
    for _, code in blocks(page):
        compile(code, page.name, "exec")
    program = "\n".join(code for skipped, code in blocks(page) if not skipped)
    monkeypatch.setenv("LOCAL_GATEWAY_BASE_URL", fake.url)
    # A process of its own, since pages register profiles and tracer providers for good.
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{path}#{anchor}"


@pytest.mark.parametrize(
    ("package", "names"),
    [
        (
            gateway_model,
            "AsyncLaneStream AuthenticationError BadReplyError ConfigError CutStreamError"
            " FolderBackend GatewayError GatewayMiddleware InvalidRequestError Lane LaneEvent"
            " LaneStream LaneTokenHandler LocalGatewayChatModel NoAnswerError NotFoundError"
            " PermissionDeniedError Preview ProfileExplanation ProfileWarning PromptTooLongError"
            " RateLimitError ServerError TimedOutError UnparsedOutputError UnreachableError"
            " astream_lanes explain_profile register_model_strings stream_lanes",
        ),
        (
            gateway_providers,
            "Adapter CallFragment ChatRequest Failure Family Frame Image LlamaCppAdapter"
            " LmStudioAdapter ModelInfo OllamaAdapter OpenAICompatibleAdapter OutputFormat PastCall"
            " Probe ProbeReply Probing Tool Turn Usage VllmAdapter",
        ),
    ],
    ids=["gateway_model", "gateway_providers"],
)
def test_the_public_names(package, names):
    assert package.__all__ == names.split()
    assert all(getattr(package, name) for name in package.__all__)
