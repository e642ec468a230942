"""Random migrations must leave each topic, and a sink, equal to its table. docs/development.md lists the variables."""

import os
import shutil
from pathlib import Path

import pytest
from migration_generator import Script, generate_sequence
from migration_runner import Services, run_batch
from migration_search import find_failed_sequences, select_distinct, shrink_sequences

from rig import ROOT

SEQUENCE_COUNT = int(os.environ.get("MIGRATION_SEQUENCES", 150))
SEED = int(os.environ.get("MIGRATION_SEED", 1))
PLUGIN = os.environ.get("MIGRATION_PLUGIN")
MODE = os.environ.get("MIGRATION_MODE")
SHRINK_COUNT = int(os.environ.get("MIGRATION_SHRINK", 3))
REPLAY = os.environ.get("MIGRATION_REPLAY")
OUTPUT_DIRECTORY = ROOT / "build" / "migrations" / f"seed-{SEED}"


@pytest.fixture
def services(postgres, kafka, registry):
    return Services(postgres, kafka, registry)


def format_failures(failures):
    return "\n".join(f"  {failure.kind}: {failure.message}" for failure in failures)


def report_failure(failed, suffix=""):
    """Saves the script, and returns its path and its failures as text."""
    sequence = failed.sequence
    path = OUTPUT_DIRECTORY / f"{sequence.number}{suffix}.sql"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(sequence.build_script().format_text())
    summary = f"{path.relative_to(ROOT)}: {sequence.environment}: {', '.join(sequence.list_ddl_names())}"
    return f"{summary}\n{format_failures(failed.failures)}"


def test_random_migrations(services):
    if REPLAY:
        replay_script(services)
        return
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    sequences = [generate_sequence(SEED, number, PLUGIN, MODE) for number in range(SEQUENCE_COUNT)]
    failed_sequences = []
    for failed in find_failed_sequences(services, sequences):
        failed_sequences.append(failed)
        print(report_failure(failed), flush=True)
    for failed in shrink_sequences(services, select_distinct(failed_sequences)[:SHRINK_COUNT]):
        print(report_failure(failed, "-minimal"), failed.sequence.build_script().format_text(), sep="\n")
    if failed_sequences:
        numbers = sorted(failed.sequence.number for failed in failed_sequences)
        message = f"{len(numbers)} of {SEQUENCE_COUNT} sequences of seed {SEED} failed: {numbers}"
        pytest.fail(f"{message}. To run one, set MIGRATION_REPLAY to its script in {OUTPUT_DIRECTORY}", pytrace=False)


def replay_script(services):
    if REPLAY.isdigit():
        script = generate_sequence(SEED, int(REPLAY), PLUGIN, MODE).build_script()
    else:
        script = Script.parse_text(Path(REPLAY).read_text())
    print(script.format_text())
    (failures,) = run_batch(services, [script], is_verbose=True)
    if failures:
        pytest.fail(format_failures(failures), pytrace=False)
