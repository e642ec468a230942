"""Runs a batch of scripts against one pipeline, and attributes each failure to its script."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import psycopg
from migration_generator import Script
from migration_model import MASKED_COLUMN, MASKED_PREFIX, PUBLICATION, SEQUENCE_TOKEN, SYNC, Environment
from migration_oracle import (
    READ_TABLES_FUNCTION,
    Failure,
    History,
    compare_table,
    decode_records,
    find_false_values,
    find_leaks,
    find_renumbered_id,
    get_last_class,
)
from migration_topics import compile_schemas, read_topics

from rig import Database, Kafka, Postgres, RawRecord, Registry, Run, Sidecar, free_port, wait_for
from rig.process import HOST
from rig.readers import compile_schema, schema_id
from rig.registry import request_json

PARTITION_COUNT = 2
PROGRESS_TIMEOUT_SECONDS = 90
CATCH_UP_TIMEOUT_SECONDS = 240
CONTROL_TABLE = "in_control.unchanged"

# The text is too random to compress, so it is stored out of line.
PREAMBLE = f"""
CREATE FUNCTION make_large_text(seed integer) RETURNS text
RETURN (SELECT string_agg(md5(seed || '/' || i), '') FROM generate_series(1, 70) i);
CREATE SCHEMA in_control;
CREATE TABLE {CONTROL_TABLE} (id integer PRIMARY KEY, {MASKED_COLUMN} text);
INSERT INTO {CONTROL_TABLE} VALUES (1);
"""


@dataclass(frozen=True)
class Services:
    postgres: Postgres
    kafka: Kafka
    registry: Registry


class BatchError(Exception):
    """A failure that names no script."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.failure = Failure(kind, message)


@dataclass
class Execution:
    """One script in a batch."""

    token: str
    phases: list[list[list[str]]]  # of transactions, of statements
    history: History = field(default_factory=History)
    failures: list[Failure] = field(default_factory=list)
    is_excluded: bool = False


def parse_phases(script: Script, token: str) -> list[list[list[str]]]:
    phases: list[list[list[str]]] = [[]]
    is_in_transaction = False
    for line in script.lines:
        if line == SYNC:
            phases.append([])
        elif not line.startswith("--"):
            if not is_in_transaction:
                phases[-1].append([])
            phases[-1][-1].append(line.replace(SEQUENCE_TOKEN, token))
            is_in_transaction = line == "BEGIN;" or (is_in_transaction and line not in ("COMMIT;", "ROLLBACK;"))
    return phases


def find_token(text: str) -> str | None:
    match = re.search(r"(?:in|out)_(seq\d+)", text)
    return match[1] if match else None


class Batch:
    def __init__(self, services: Services, db: Database, sidecar: Sidecar, scripts: list[Script]) -> None:
        self.services, self.db, self.sidecar = services, db, sidecar
        self.environment = scripts[0].environment
        tokens = [f"seq{index}" for index in range(len(scripts))]
        self.executions = {
            token: Execution(token, parse_phases(script, token)) for token, script in zip(tokens, scripts, strict=True)
        }
        self.run: Run | None = None
        self.barrier_count = 0

    def list_included(self) -> list[Execution]:
        return [execution for execution in self.executions.values() if not execution.is_excluded]

    def execute_scripts(self) -> None:
        self.db.sql(PREAMBLE + READ_TABLES_FUNCTION)
        if self.environment.publication != "none":
            members = "ALL TABLES" if self.environment.publication == "all_tables" else "TABLES IN SCHEMA in_control"
            self.db.sql(f"CREATE PUBLICATION {PUBLICATION} FOR {members} WITH (publish_via_partition_root = true)")
        self.db.sql(f"SET lock_timeout = '{PROGRESS_TIMEOUT_SECONDS}s'")
        phase_count = max(2, *(len(execution.phases) for execution in self.executions.values()))
        for index in range(phase_count):
            if self.run and self.environment.mode == "behind":
                self.run.pause()
            self.execute_phase(index)
            if self.run:
                self.run.resume()
            # A first snapshot that ended only after the next phase would conceal what the pipeline misses in it.
            while index == 0 and not self.run_until_caught_up():
                self.exclude_failed_script()
            if index == 0 and self.environment.mode == "stopped":
                continue
            while not self.synchronize(is_last=index == phase_count - 1):
                self.exclude_failed_script()

    def execute_phase(self, index: int) -> None:
        """Scripts take turns by transaction, which gives a running pipeline time to see the states in between."""
        executions = [execution for execution in self.list_included() if index < len(execution.phases)]
        for transactions in itertools.zip_longest(*(execution.phases[index] for execution in executions)):
            for execution, statements in zip(executions, transactions, strict=True):
                if statements:
                    self.execute_transaction(execution, statements, is_setup=index == 0)

    def execute_transaction(self, execution: Execution, statements: list[str], is_setup: bool) -> None:
        try:
            for statement in ["\n".join(statements)] if is_setup else statements:
                self.db.sql(statement)
                if statement not in ("BEGIN;", "COMMIT;"):
                    execution.history.record_state(self.db.sql("SELECT * FROM read_tables(%s)", [execution.token]))
        except psycopg.errors.DeadlockDetected:
            self.db.sql("ROLLBACK")
            self.execute_transaction(execution, statements, is_setup)
        except psycopg.Error as error:
            error.add_note("in the transaction:\n" + "\n".join(statements))
            raise

    def run_until_caught_up(self) -> bool:
        """Returns False if the pipeline stopped with an error."""
        self.run = self.sidecar.start("--until-caught-up")
        try:
            if self.run.wait(CATCH_UP_TIMEOUT_SECONDS) != 0:
                return False
        except TimeoutError as error:
            raise BatchError("stall", str(error)) from None
        self.run = None
        return True

    def synchronize(self, is_last: bool) -> bool:
        """Lets the pipeline catch up. Returns False if it stopped with an error."""
        is_stopped_mode = self.environment.mode == "stopped"
        if is_last and is_stopped_mode:
            return self.run_until_caught_up()
        if not self.run:
            self.sidecar.configure({"http": {"listen": f"{HOST}:{free_port()}"}})
            self.run = self.sidecar.start()
        # The pipeline may postpone a table that changed while it read the catalog until it reads the catalog again.
        for _ in range(2 if is_last else 1):
            if not self.wait_for_barrier(self.run, is_last):
                return False
            if not self.run:
                return True  # a script stalled, and another run has finished without it
        if is_last or is_stopped_mode:
            if self.run.terminate() != 0:
                return False
            self.run = None
        return True

    def wait_for_barrier(self, run: Run, is_last: bool) -> bool:
        """Creates an empty table, which only the catalog shows, and waits until it and all the others are in sync."""
        self.barrier_count += 1
        barrier = f"in_control.barrier_{self.barrier_count}"
        self.db.sql(f"CREATE TABLE {barrier} (id integer PRIMARY KEY)")
        # A table may be parked while a script has taken its key away.
        final_states = {"in sync", "gone"} if is_last else {"in sync", "gone", "parked"}
        excluded_tokens = {token for token, execution in self.executions.items() if execution.is_excluded}
        pending = {barrier: "unknown"}

        def poll_progress() -> bool:
            nonlocal pending
            previous = pending
            with contextlib.suppress(OSError):
                status = request_json("GET", f"http://{self.sidecar.config['http']['listen']}/status")
                states = {barrier: "unknown"} | {table["table"]: table["state"] for table in status["tables"]}
                pending = {
                    table: state
                    for table, state in states.items()
                    if state not in final_states and find_token(table) not in excluded_tokens
                }
            return pending.keys() != previous.keys() or not run.running

        try:
            while pending and run.running:
                wait_for(poll_progress, timeout=PROGRESS_TIMEOUT_SECONDS)
        except TimeoutError:
            if not all(map(find_token, pending)):
                raise BatchError("stall", f"the pipeline did not catch up: {pending}\n{run.log[-1500:]}") from None
            for table, state in pending.items():
                self.exclude_script(find_token(table), Failure("stall", f"{table} remains {state}"))
            run.terminate()
            self.run = None
            return self.synchronize(is_last)
        return run.running

    def exclude_failed_script(self) -> None:
        """Reports a stop for the script that the error names, so that the next run continues with the others."""
        assert self.run
        run, self.run = self.run, None
        run.check_sanitizers()
        errors = re.findall(r"^\S*\s*(?:error:|problem) .*(?:\n\s+.*)*", run.log, re.MULTILINE)
        message = errors[-1] if errors and run.returncode == 1 else f"exit code {run.returncode}: {run.log[-1500:]}"
        self.exclude_script(find_token(message) if errors else None, Failure("stop", message))

    def exclude_script(self, token: str | None, failure: Failure) -> None:
        if token is None or (self.executions[token].is_excluded and failure.kind == "stop"):
            raise BatchError(failure.kind, failure.message)
        self.executions[token].failures.append(failure)
        self.executions[token].is_excluded = True
        patterns = [*self.sidecar.config["source"].get("exclude", []), f"in_{token}.*", f"in_{token}_*"]
        self.sidecar.configure({"source": {"exclude": patterns}})

    def check_topics(self) -> None:
        prefix = f"{self.sidecar.name}."
        topics = read_topics(self.services.kafka, prefix)
        table_topics = {topic: records for topic, records in topics.items() if find_token(topic)}
        schema_ids = {
            schema_id(part)
            for records in table_topics.values()
            for record in records
            for part in (record.raw_key, record.raw_value)
            if part
        }
        classes = compile_schemas(self.services.registry, schema_ids)
        published = {
            name for (name,) in self.db.sql("SELECT schemaname || '.' || tablename FROM pg_publication_tables")
        }
        log = "".join(run.log for run in self.sidecar.runs)
        for token, execution in self.executions.items():
            for topic, records in topics.items():
                if find_token(topic) in (token, None):
                    execution.failures += itertools.islice(find_leaks(topic, records, token), 1)
            if f"{MASKED_PREFIX}{token}_" in log:
                execution.failures.append(Failure("leak", "the log contains a masked value"))
        for execution in self.list_included():
            own_topics = {topic: records for topic, records in topics.items() if find_token(topic) == execution.token}
            captured_tables = {
                prefix + name: name
                for name in execution.history.tables
                if name.startswith("in_") and (name in published or self.environment.publication == "none")
            }
            execution.failures += self.check_script(execution.history, own_topics, captured_tables, classes)
        control_records = topics.get(prefix + CONTROL_TABLE, [])
        # Otherwise a resync of every table would conceal the changes that the pipeline missed.
        if (
            len(control_records) != 1
            and self.environment.publication != "altered"
            and all(not execution.is_excluded for execution in self.executions.values())
        ):
            raise BatchError("resync", f"{CONTROL_TABLE} has {len(control_records)} records, expected 1")

    def check_script(
        self,
        history: History,
        topics: Mapping[str, list[RawRecord]],
        captured_tables: Mapping[str, str],
        classes: Mapping[int, Any],
    ) -> Iterator[Failure]:
        for topic in sorted({*topics, *captured_tables}):
            records = decode_records(topics.get(topic, []), classes)
            yield from itertools.islice(find_false_values(topic, records, history), 1)
            yield from itertools.islice(find_renumbered_id(topic, records, classes), 1)
            if topic not in captured_tables:
                continue
            table = history.tables[captured_tables[topic]]
            if compare_table(decode_records(records, classes, get_last_class(records, classes)), table, history):
                # No record need follow DDL. A consumer generates its classes from what `cdcproto schema` prints.
                command = self.sidecar.command("schema", captured_tables[topic], expect=None)
                if command.returncode != 0:
                    yield Failure("stop", f"cdcproto schema exited with {command.returncode}: {command.log}")
                    continue
                reader = compile_schema(command.stdout)
                if failure := compare_table(decode_records(records, classes, reader), table, history):
                    yield Failure(failure.kind, f"{topic}: {failure.message}")


def build_config(environment: Environment, db: Database) -> dict[str, Any]:
    source = {"url": db.url, "include": ["in_*"], "plugin": environment.plugin}
    if environment.publication != "none":
        source["publication"] = PUBLICATION
    return {"source": source, "defaults": {"partitions": PARTITION_COUNT, "mask": {"redact": [MASKED_COLUMN]}}}


def run_batch(services: Services, scripts: list[Script], is_verbose: bool = False) -> list[list[Failure]]:
    """Returns the failures of each script. All of `scripts` have the same environment."""
    with contextlib.ExitStack() as cleanup:
        db = services.postgres.create_database()
        cleanup.callback(db.drop)
        sidecar = Sidecar(build_config(scripts[0].environment, db), services.kafka, services.registry)
        cleanup.callback(lambda: services.kafka.delete_topics(*services.kafka.topics(f"{sidecar.name}.")))
        cleanup.enter_context(sidecar)
        if is_verbose:
            cleanup.callback(lambda: print(*(run.log for run in sidecar.runs), sep="--- restart\n"))
        batch = Batch(services, db, sidecar, scripts)
        try:
            batch.execute_scripts()
            batch.check_topics()
            return [execution.failures for execution in batch.executions.values()]
        except BatchError as error:
            failure = error.failure
    if len(scripts) == 1:
        return [[*batch.executions[SEQUENCE_TOKEN].failures, failure]]
    print(f"bisecting {len(scripts)} scripts after a {failure.kind}: {failure.message}", flush=True)
    middle = len(scripts) // 2
    results = run_batch(services, scripts[:middle]) + run_batch(services, scripts[middle:])
    if not any(other.kind == failure.kind for failures in results for other in failures):
        results[0].append(Failure(failure.kind, f"only in a batch of {len(scripts)} scripts: {failure.message}"))
    return results
