"""Installing from conda-forge into an empty cache."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import rattler

from gateway_model.cli.embedded import install
from gateway_model.cli.embedded.install import Package
from gateway_model.cli.embedded.ollama import VERSION, ollama_package
from gateway_model.cli.terminal import CommandError
from tests.cli.embedded.mock_hosts import mock_host
from tests.support.real_servers import required_in_ci


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_GATEWAY_CACHE", str(tmp_path / "my cache é"))


@pytest.mark.live
def test_an_interrupted_install_is_redone_once(monkeypatch):
    package = Package("ollama", VERSION, ("absent", "cpu", ""))
    real_install, installs = rattler.install, []

    async def interrupted_at_first(records, prefix, **options):
        await real_install(records, prefix, **options)
        installs.append(prefix)
        if len(installs) == 1:
            next(prefix.glob("**/bin/ollama*")).unlink()
            raise InterruptedError

    monkeypatch.setattr(rattler, "install", interrupted_at_first)
    with pytest.raises(InterruptedError), required_in_ci():
        package.install()
    with ThreadPoolExecutor() as pool:
        (program,) = set(pool.map(package.program, ["ollama"] * 3))
    assert len(installs) == 2
    assert b"serve" in subprocess.check_output([program, "--help"])


def test_a_channel_that_refuses_is_a_clear_error(monkeypatch):
    with mock_host() as host:
        monkeypatch.setattr(install, "CHANNEL", f"http://{host.address}/channel")
        with pytest.raises(CommandError, match=r"(?s)Could not install ollama.*Check the network"):
            ollama_package(gpu=False).install()


def test_a_machine_without_a_build_is_a_clear_error(monkeypatch):
    with mock_host() as host:
        host.routes["/channel/noarch/repodata.json"] = 200, {}, b'{"packages": {}}'
        monkeypatch.setattr(install, "CHANNEL", f"http://{host.address}/channel")
        with pytest.raises(CommandError, match=r"has no ollama .* for this machine"):
            ollama_package(gpu=False).install()


@pytest.mark.parametrize(
    ("driver", "gpu", "build"), [("12.9", True, "cuda"), ("12.9", False, "cpu"), ("", True, "cpu")]
)
def test_the_cuda_build_needs_a_driver(monkeypatch, driver, gpu, build):
    monkeypatch.setenv("CONDA_OVERRIDE_CUDA", driver)
    assert ollama_package(gpu=gpu).builds[0] == build
