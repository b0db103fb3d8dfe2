"""Install a program from conda-forge into the cache folder, once.

An installation counts only when its marker file exists, which is written last. Processes that ask
at the same time take turns, and one that finds the marker uses no network.
"""

import asyncio
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import rattler
from filelock import FileLock
from rattler import exceptions

from gateway_model.cli.terminal import CommandError

CHANNEL = "conda-forge"
_DOWNLOAD_ERRORS = (exceptions.GatewayError, exceptions.InstallerError, exceptions.IoError)


def cache_folder() -> Path:
    """Where programs and models are kept. Deleting it undoes everything."""
    if chosen := os.environ.get("LOCAL_GATEWAY_CACHE"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("langchain-local-gateway", appauthor=False)


def machine_features() -> list[rattler.GenericVirtualPackage]:
    """What conda knows of this machine. CONDA_OVERRIDE_CUDA="" hides a GPU, as it does in conda."""
    found = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    return [feature.into_generic() for feature in found]


@dataclass(frozen=True)
class Package:
    """A conda-forge package. `builds` says how the names of its builds start, best first."""

    name: str
    version: str
    builds: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return cache_folder() / "programs" / f"{self.name}-{self.version}-{self.builds[0]}"

    @property
    def marker(self) -> Path:
        return self.prefix / ".installed"

    def program(self, name: str) -> str:
        """Install the package if need be, and return the path of one of its programs."""
        self.install()
        folders = ("bin", "Library/bin", "Scripts") if sys.platform == "win32" else ("bin",)
        path = shutil.which(name, path=os.pathsep.join(str(self.prefix / f) for f in folders))
        if path is None:
            raise CommandError(f"{name} is missing from {self.prefix}. Delete that folder.")
        return path

    def install(self) -> None:
        """Install the package, unless that has been done."""
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.prefix}.lock"):
            if self.marker.exists():
                return
            if self.prefix.exists():
                shutil.rmtree(self.prefix)
            try:
                asyncio.run(self._download_and_link())
            except exceptions.SolverError as error:
                raise CommandError(
                    f"conda-forge has no {self.name} {self.version} for this machine: {error}\n"
                    f"Install {self.name} from its makers and run it yourself."
                ) from error
            except _DOWNLOAD_ERRORS as error:
                raise CommandError(
                    f"Could not install {self.name} {self.version} from conda-forge: {error}\n"
                    f"Check the network and the free space in {cache_folder()}, then try again."
                ) from error
            self.marker.touch()

    async def _download_and_link(self) -> None:
        downloads = cache_folder() / "conda"
        records = await self._solve(rattler.Gateway(cache_dir=downloads / "index"), *self.builds)
        # Its bars go to stderr, and only if that is a terminal.
        await rattler.install(records, self.prefix, cache_dir=downloads / "packages")

    async def _solve(self, index: rattler.Gateway, build: str, *others: str) -> list[Any]:
        spec, features = f"{self.name} =={self.version} {build}*", machine_features()
        try:
            return await rattler.solve([CHANNEL], [spec], gateway=index, virtual_packages=features)
        except exceptions.SolverError:
            if not others:
                raise
            return await self._solve(index, *others)
