"""The cdcproto program under test."""

import json
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from .downloads import ROOT
from .kafka import Kafka
from .process import Process, peak_rss, unique_name
from .readers import Decoder, RawRecord, Record, fold, read_raw
from .registry import Registry

_SANITIZER_REPORT = re.compile(r"^==\d+==\s*ERROR: \w+Sanitizer|^\S+:\d+:\d+: runtime error: ", re.MULTILINE)
_SANITIZER_OPTIONS = {"UBSAN_OPTIONS": "print_stacktrace=1"}


def built_binary() -> Path:
    return Path(os.environ.get("CDCPROTO_TEST_BINARY", ROOT / "build" / "cdcproto")).absolute()


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lays `changes` over `base`, section by section. None removes a key."""
    result = dict(base)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, Mapping):
            result[name] = merged(result.get(name, {}), value)
        else:
            result[name] = value
    return result


class Run(Process):
    """One invocation. `peak_rss` is the most memory, in bytes, that it has been seen to hold."""

    def __init__(self, command: Sequence[str | Path], stem: Path, env: Mapping[str, str], **options: Any) -> None:
        self.stdout_path = stem.with_suffix(".out")
        super().__init__(command, stem.with_suffix(".log"), self.stdout_path, _SANITIZER_OPTIONS | dict(env), **options)
        self.peak_rss = 0
        threading.Thread(target=self._watch_memory, daemon=True).start()

    def _watch_memory(self) -> None:
        while peak := peak_rss(self.pid):
            self.peak_rss = peak
            time.sleep(0.02)

    @property
    def returncode(self) -> int | None:
        return self.child.poll()

    @property
    def stdout(self) -> str:
        return self.stdout_path.read_text()

    @property
    def stderr(self) -> str:
        return self.log

    def json_lines(self) -> list[Any]:
        """The complete lines of standard output so far."""
        return [json.loads(line) for line in self.stdout_path.read_bytes().split(b"\n")[:-1]]

    def wait_for_log(self, text: str, timeout: float = 60) -> None:
        self.wait_for(lambda: text in self.log, f"{text!r} in the log", timeout)

    def check_sanitizers(self) -> None:
        if report := _SANITIZER_REPORT.search(log := self.log):
            raise AssertionError(f"{self.command}:\n{log[report.start() :][:8000]}")

    def wait(self, timeout: float = 120) -> int:
        code = super().wait(timeout)
        self.check_sanitizers()
        return code


class Sidecar:
    """A pipeline with a name of its own. `config` is written out anew for every command."""

    def __init__(self, config: Mapping[str, Any], kafka: Kafka | None = None, registry: Registry | None = None) -> None:
        defaults: dict[str, Any] = {"name": unique_name("p")}
        if kafka:
            defaults["kafka"] = {"brokers": kafka.brokers}
        if registry:
            defaults["registry"] = {"url": registry.url}
        self.config = merged(defaults, config)
        self.binary: Path | None = None  # replaces the build under test
        self.kafka = kafka
        self.decoder = Decoder(registry) if registry else None
        self.folder = Path(tempfile.mkdtemp(prefix="cdcproto-sidecar-"))
        self.runs: list[Run] = []

    @property
    def name(self) -> str:
        return str(self.config["name"])

    def configure(self, changes: Mapping[str, Any]) -> None:
        self.config = merged(self.config, changes)

    def spawn(self, command: str, *arguments: str, env: Mapping[str, str] | None = None, **options: Any) -> Run:
        """Starts any command in the background. `options` go to Popen."""
        stem = self.folder / unique_name(f"{command}-")
        file = stem.with_suffix(".yaml")
        file.write_text(yaml.safe_dump(self.config, allow_unicode=True, sort_keys=False))
        run = Run([self.binary or built_binary(), command, "-c", file, *arguments], stem, env or {}, **options)
        self.runs.append(run)
        return run

    def start(self, *arguments: str, **options: Any) -> Run:
        """Starts `run` in the background."""
        return self.spawn("run", *arguments, **options)

    def command(
        self, command: str, *arguments: str, expect: int | None = 0, timeout: float = 120, **options: Any
    ) -> Run:
        """Runs a command to its end and checks its exit code, unless `expect` is None."""
        run = self.spawn(command, *arguments, **options)
        code = run.wait(timeout)
        assert expect in (None, code), f"{command} exited with {code}, not {expect}:\n{run.log[-6000:]}"
        return run

    def catch_up(self, *arguments: str, **options: Any) -> Run:
        return self.command("run", "--until-caught-up", *arguments, **options)

    def topic(self, table: str) -> str:
        """The default topic of `schema.table`, or of a table in public."""
        return f"{self.name}.{table if '.' in table else 'public.' + table}"

    def raw_records(self, table: str) -> list[RawRecord]:
        assert self.kafka
        return read_raw(self.kafka, self.topic(table))

    def records(self, table: str) -> list[Record]:
        assert self.kafka and self.decoder
        return self.decoder.read(self.kafka, self.topic(table))

    def fold(self, table: str) -> dict[tuple[Any, ...], Any]:
        return fold(self.records(table))

    def close(self) -> None:
        """Kills what still runs, and fails if any run had a sanitizer's report."""
        for run in self.runs:
            run.kill()
        try:
            for run in self.runs:
                run.check_sanitizers()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Sidecar:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
