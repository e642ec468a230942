"""The server for the plugin's tests, under valgrind if CDCPROTO_TEST_VALGRIND is set."""

import contextlib
import os
import re
import signal
from collections.abc import Iterator

from rig import Postgres
from rig.process import Process, unprivileged

SETTINGS = {
    # Nothing but the tests writes WAL.
    "autovacuum": "off",
    # Some keepalives are sent only if a synchronous standby is named. No commit here waits for it.
    "synchronous_standby_names": "absent",
    "synchronous_commit": "local",
    "max_prepared_transactions": 1,
    "jit": "off",
}


class PostgresUnderValgrind(Postgres):
    def spawn(self) -> Process:
        valgrind = ["valgrind", "--quiet", "--num-callers=40", "--error-markers=VALGRIND-BEGIN,VALGRIND-END"]
        # Whole paths tell the plugin's frames in a stack from the server's.
        valgrind += ["--fullpath-after=", "--read-inline-info=no", "--leak-check=no"]
        return Process([*valgrind, self.bin / "postgres", "-D", self.data], self.log_path, **unprivileged())


@contextlib.contextmanager
def start_server() -> Iterator[Postgres]:
    """Fails at the end if a server process crashed, or if valgrind saw a fault below a call of the plugin."""
    kind = PostgresUnderValgrind if os.environ.get("CDCPROTO_TEST_VALGRIND") else Postgres
    server = kind(SETTINGS)
    server.allow_plugins("cdcproto", "stranger")
    with server:
        yield server
        log = server.log
    assert "was terminated by signal" not in log, log[-4000:]
    reports = re.findall(r"VALGRIND-BEGIN.*?VALGRIND-END", log, re.DOTALL)
    ours = [report for report in reports if re.search(r"cdcproto\.so|/(plugin|proto)/\w+\.[ch]:", report)]
    # valgrind mistakes the dynamic loader's strncmp, which iconv reaches when it loads a module.
    ours = [report for report in ours if "__gconv_find_shlib" not in report]
    assert not ours, "\n".join(ours[:5])


@contextlib.contextmanager
def paused(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
