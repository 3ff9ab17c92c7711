"""Release 0.1.0, from the repository's history. It runs on this environment's libraries."""

import compileall
import io
import subprocess
import sys
import tarfile
from importlib.resources import files
from pathlib import Path

from tests.servers.packages import UnavailableError, get_cached_directory

RELEASE_COMMIT = "40030cce13247edf5183a5844ff92f35d668446d"


def get_release_command():
    """Return the command that runs the release's `hubbub`."""
    directory = get_cached_directory(f"hubbub-{RELEASE_COMMIT[:12]}", _install_release)
    return ("env", f"PYTHONPATH={directory}", sys.executable, "-m", "hubbub")


def _install_release(directory):
    command = ["git", "archive", RELEASE_COMMIT, "shared", "services", "protos"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        raise UnavailableError(f"commit {RELEASE_COMMIT} is missing; run `git fetch --unshallow`")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{files('grpc_tools') / '_proto'}"]
    options = ["-Iprotos", "--python_out=protos", "--grpc_python_out=protos"]
    protos = [path.relative_to(directory) for path in directory.glob("protos/**/*.proto")]
    subprocess.run([*protoc, *options, *protos], cwd=directory, check=True)
    package = (directory / "shared").rename(directory / "hubbub")
    (directory / "services").rename(package / "services")
    (directory / "protos/hubbub/v1").rename(package / "v1")
    compileall.compile_dir(package, quiet=1)  # as an installer does; benchmarks time its start-up
