"""Child processes, their ports and their scratch folders."""

import atexit
import contextlib
import os
import pwd
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .waiting import wait_for

HOST = "127.0.0.1"
Command = Sequence[str | Path]

_port_claims: list[socket.socket] = []


def unique_name(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:10]


def free_port() -> int:
    """A port that stays ours while its server is down: below the ephemeral range, claimed against other rigs."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0cdcproto-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            _port_claims.append(claim)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def clean_environment() -> dict[str, str]:
    """The environment without what libpq or the sidecar would take as settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("CDCPROTO_", "PG"))}


def output_of(command: Command, **options: Any) -> str:
    """Runs a command to its end; a failure carries all that it printed."""
    options.setdefault("env", clean_environment())
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if done.returncode:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def unprivileged() -> dict[str, Any]:
    """Arguments for subprocess that give up root, which PostgreSQL refuses to run as."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


def status_fields(pid: int) -> list[str]:
    """/proc/PID/stat from the state on; empty if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def _seconds(ticks: list[str]) -> float:
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    return _seconds(status_fields(pid)[11:13])


def children_cpu_seconds(pid: int) -> float:
    """Of the children that have ended."""
    return _seconds(status_fields(pid)[13:15])


def peak_rss(pid: int) -> int:
    """In bytes; 0 once the process has ended. wait4 would count the memory of Python, inherited across exec."""
    try:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0


def _is_dead(pid: int) -> bool:
    return status_fields(pid)[:1] in ([], ["Z"])


class Process:
    """A background process whose output goes to files. It is killed at exit if it still runs."""

    def __init__(
        self,
        command: Command,
        log: Path,
        stdout: Path | None = None,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        self.command = [str(word) for word in command]
        self.log_path = log
        options.setdefault("stdin", subprocess.DEVNULL)
        with log.open("ab") as errors, (stdout or log).open("ab") as output:
            self.child = subprocess.Popen(
                self.command,
                stdout=output,
                stderr=errors,
                env={**clean_environment(), **(env or {})},
                start_new_session=True,
                **options,
            )
        self.pid = self.child.pid
        atexit.register(self.kill)

    @property
    def running(self) -> bool:
        return self.child.poll() is None

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def children(self) -> list[int]:
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if status_fields(pid)[1:2] == [str(self.pid)]]

    def _signal_family(self, number: int) -> list[int]:
        """PostgreSQL's children each have a process group, so they are signalled one by one."""
        if not self.running:
            return []
        self.child.send_signal(signal.SIGSTOP)
        family = [*self.children(), self.pid]
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return family

    def pause(self) -> None:
        self._signal_family(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal_family(signal.SIGCONT)

    def kill(self) -> None:
        family = self._signal_family(signal.SIGKILL)
        self.child.wait()
        wait_for(lambda: all(map(_is_dead, family)), "killed processes to end")

    def wait(self, timeout: float = 120) -> int:
        try:
            return self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise TimeoutError(f"{self.command} ran for over {timeout} s:\n{self.log[-4000:]}") from None

    def terminate(self, number: int = signal.SIGTERM, timeout: float = 60) -> int:
        self.resume()
        self.child.send_signal(number)
        return self.wait(timeout)

    def wait_for[T](self, condition: Callable[[], T | None], what: str = "the condition", timeout: float = 60) -> T:
        """Like the function, but fails at once, with the log, if this process ends first."""

        def holds() -> T | None:
            was_running = self.running
            result = condition()
            if not result and not was_running:
                raise RuntimeError(
                    f"{self.command[0]} exited with {self.child.returncode} before {what}:\n{self.log[-4000:]}"
                )
            return result

        try:
            return wait_for(holds, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log[-4000:]}") from None


class Scoped:
    """`with` starts it, and closes it even if the start fails."""

    def start(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Service(Scoped):
    """A server in a scratch folder. `close` kills it and removes the folder."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(tempfile.mkdtemp(prefix=f"cdcproto-{type(self).__name__.lower()}-"))
        self.log_path = self.folder / "log"
        self._process: Process | None = None

    def spawn(self) -> Process:
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError

    @property
    def process(self) -> Process:
        assert self._process, "the service was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    @property
    def log(self) -> str:
        return self.process.log

    def start(self, wait: bool = True) -> None:
        if not self.running:
            self._process = self.spawn()
        if wait:
            self.process.wait_for(self.is_ready, f"{type(self).__name__} to start", timeout=180)

    def stop(self) -> None:
        self.process.terminate(self.stop_signal)

    def kill(self) -> None:
        self.process.kill()

    def pause(self) -> None:
        self.process.pause()

    def resume(self) -> None:
        self.process.resume()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        if self.running:
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
