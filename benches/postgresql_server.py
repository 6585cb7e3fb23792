"""A throw-away cluster of Debian's PostgreSQL 15 that compiles every query.

As a program, it runs a command beside such a server, as the server's user.
"""

import argparse
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BIN = Path("/usr/lib/postgresql/15/bin")
TABLES = Path(__file__).resolve().with_name("postgresql_tables.sql")
SETTINGS = ("listen_addresses=", "jit_above_cost=0", "fsync=off", "max_prepared_transactions=2")
TROUBLE = re.compile("terminated by signal|terminating any other active|PANIC:|panicked at|cannot be preloaded")

# Settings for each of the three ways in which PostgreSQL compiles.
UNOPTIMIZED = {"jit_optimize_above_cost": "-1", "jit_inline_above_cost": "-1"}
OPTIMIZED = UNOPTIMIZED | {"jit_optimize_above_cost": "0"}
INLINED = OPTIMIZED | {"jit_inline_above_cost": "0"}


@dataclass
class Server:
    """The folder is private to the server's user, and holds the data, the socket and the log."""

    folder: Path

    def environment(self) -> dict[str, str]:
        """None of the caller's PG variables get through, since they could name another cluster."""
        return {"PATH": os.defpath, "HOME": str(self.folder), "PGHOST": str(self.folder), "PGUSER": "postgres"}

    def as_owner(self, *command: str | Path) -> list[str | Path]:
        """PostgreSQL refuses to run as root, so root gives the folder to nobody and runs the command as nobody."""
        if os.geteuid() != 0:
            return list(command)
        user = pwd.getpwnam("nobody")
        subprocess.run(["chown", "-R", f"{user.pw_uid}:{user.pw_gid}", self.folder], check=True)
        return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", *command]

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def sql(self, script: str, settings: Mapping[str, str] | None = None) -> str:
        """Runs a script in a new backend, and returns its rows and messages."""
        options = " ".join(f"-c {name}={value}" for name, value in (settings or {}).items())
        result = subprocess.run(
            [BIN / "psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=on"],
            input=script,
            env=self.environment() | {"PGOPTIONS": options},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"psql gave {result.returncode}:\n{result.stdout}")
        return result.stdout

    def create_tables(self) -> None:
        self.sql(TABLES.read_text(), {"jit": "off"})


@contextmanager
def running_server(
    library: Path | None, variables: Sequence[str] = (), settings: Sequence[str] = ()
) -> Iterator[Server]:
    """Preloads the library, if there is one, with some variables. Those and the settings have the form NAME=VALUE.

    Leaving raises an error if any process of the server crashed.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated"))
    with tempfile.TemporaryDirectory(prefix="jitney-postgresql-") as name:
        folder = Path(name)
        server = Server(folder)
        environment = server.environment() | {"PGDATA": f"{name}/data", "JITDUMPDIR": name, "JITNEY_STATS": "1"}
        initdb = server.as_owner(BIN / "initdb", "--no-sync", "--no-locale", "-EUTF8", "-Atrust", "-Upostgres")
        subprocess.run(initdb, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)

        preload = []
        if library:
            # The server's user may be unable to read the originals.
            shutil.copytree(library.parent / "jitney", folder / "lib/jitney")
            (folder / "bin").mkdir()
            shutil.copy(library.parent.parent / "bin/jitney", folder / "bin")
            preload = ["env", f"LD_PRELOAD={shutil.copy(library, folder / 'lib')}", *variables]
        flags = (f"--{each}" for each in (*SETTINGS, *settings))
        command = server.as_owner(*preload, BIN / "postgres", "-k", folder, *flags)
        with (folder / "log").open("a") as log:
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 60
            while "ready to accept connections" not in server.log():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"PostgreSQL did not start:\n{server.log()}")
                time.sleep(0.02)
            yield server
        finally:
            stop(process)
            if trouble := [line for line in server.log().splitlines() if TROUBLE.search(line)]:
                raise RuntimeError("\n".join(["The server's log shows trouble:", *trouble]))


def stop(postmaster: subprocess.Popen[bytes]) -> None:
    """SIGINT lets each backend exit in order. After SIGQUIT the postmaster kills those that hang."""
    postmaster.send_signal(signal.SIGINT)
    try:
        postmaster.wait(30)
    except subprocess.TimeoutExpired:
        postmaster.send_signal(signal.SIGQUIT)
        postmaster.wait()
        raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="the library to preload into the server")
    parser.add_argument("--variable", action="append", default=[], help="NAME=VALUE, for that library")
    parser.add_argument("--setting", action="append", default=[], help="NAME=VALUE, for the server")
    parser.add_argument("input", type=Path, help="the command runs in a copy of this folder")
    parser.add_argument("output", type=Path, help="where the copy goes afterwards, with the log as server.log")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    with running_server(options.library, options.variable, options.setting) as server:
        copy = shutil.copytree(options.input, server.folder / "work")
        result = subprocess.run(server.as_owner(*options.command), cwd=copy, env=server.environment(), check=False)
        shutil.copytree(copy, options.output)
        (options.output / "server.log").write_text(server.log())
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
