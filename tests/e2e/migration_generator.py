"""Generates sequences of migration steps from a seed, and the smaller variants of one that failed."""

import dataclasses
import random
from collections.abc import Iterator
from dataclasses import dataclass

from migration_model import Boundary, Environment, ScriptBuilder, Setup
from migration_steps import DDL_WEIGHTS, StepFunction, alter_publication_options, run_continuation, write_row

PLUGINS = ("cdcproto", "pgoutput")
MODES = ("running", "behind", "stopped")
PUBLICATION_WEIGHTS = {"listed": 70, "all_tables": 27, "altered": 3}


@dataclass(frozen=True)
class Script:
    environment: Environment
    lines: tuple[str, ...]

    def format_text(self) -> str:
        return "\n".join([f"-- {self.environment}", *self.lines, ""])

    @classmethod
    def parse_text(cls, text: str) -> Script:
        header, *lines = filter(None, map(str.strip, text.splitlines()))
        settings = dict(setting.split("=") for setting in header.removeprefix("--").split())
        return cls(Environment(**settings), tuple(lines))


@dataclass(frozen=True)
class Step:
    """Each step has its own seed, so that removing one changes the others as little as possible."""

    function: StepFunction
    seed: int
    boundary: Boundary


@dataclass(frozen=True)
class Sequence:
    number: int
    environment: Environment
    setup: Setup
    steps: tuple[Step, ...]

    def build_script(self) -> Script:
        builder = ScriptBuilder(self.environment, self.setup)
        for step in self.steps:
            apply_step(builder, step)
        return Script(self.environment, tuple(builder.finish_script()))

    def list_ddl_names(self) -> list[str]:
        return [step.function.__name__ for step in self.steps if step.function not in (write_row, run_continuation)]


def apply_step(builder: ScriptBuilder, step: Step) -> bool:
    """Returns False if the step's precondition does not hold."""
    statement_count = builder.statement_count
    builder.rng = random.Random(step.seed)
    step.function(builder)
    if builder.statement_count == statement_count:
        return False
    builder.end_statement(step.boundary)
    return True


def generate_sequence(seed: int, number: int, plugin: str | None = None, mode: str | None = None) -> Sequence:
    """Sequences have at most three DDL steps, since a resync that one causes would conceal that another was missed."""
    rng = random.Random(f"{seed}/{number}")
    plugin = plugin or PLUGINS[number % len(PLUGINS)]
    mode = mode or MODES[number % len(MODES)]
    publication = rng.choices(list(PUBLICATION_WEIGHTS), list(PUBLICATION_WEIGHTS.values()))[0]
    environment = Environment(plugin, mode, publication if plugin == "pgoutput" else "none")
    setup = Setup(
        is_partitioned=rng.random() < 0.25,
        replica_identity=rng.choices(["DEFAULT", "FULL", "INDEX"], [7, 2, 1])[0],
        has_large_column=rng.random() < 0.6,
        has_user_types=rng.random() < 0.35,
        is_published_by_schema=rng.random() < 0.5,
    )
    boundaries: list[Boundary] = rng.choice([["none"], ["commit"], ["none", "commit"], ["none", "commit", "sync"]])
    builder = ScriptBuilder(environment, setup)
    steps: list[Step] = []

    def append_step(function: StepFunction) -> bool:
        step = Step(function, rng.getrandbits(32), rng.choice(boundaries))
        if is_applied := apply_step(builder, step):
            steps.append(step)
        return is_applied

    def append_writes(*counts: int) -> None:
        for _ in range(rng.choice(counts)):
            append_step(write_row)

    append_writes(0, 0, 1, 2)
    if environment.publication == "altered":
        append_step(alter_publication_options)
    else:
        for _ in range(rng.choices([1, 2, 3], [4, 4, 2])[0]):
            while not append_step(rng.choices(list(DDL_WEIGHTS), list(DDL_WEIGHTS.values()))[0]):
                pass
            append_writes(0, 1, 1, 2)
    while rng.random() < 0.7 and append_step(run_continuation):
        append_writes(0, 0, 1)
    return Sequence(number, environment, setup, tuple(steps))


def generate_shrink_candidates(sequence: Sequence) -> Iterator[Sequence]:
    """Variants with fewer steps, a simpler table, or a plain commit after a step."""
    steps = sequence.steps
    ddl_steps = tuple(step for step in steps if step.function is not write_row)
    yield dataclasses.replace(sequence, steps=ddl_steps)
    for length in {1, 2, max(len(steps) // 2, 1)}:
        for start in range(0, len(steps), length):
            yield dataclasses.replace(sequence, steps=steps[:start] + steps[start + length :])
    yield dataclasses.replace(sequence, setup=Setup())
    for option in dataclasses.fields(Setup):
        simpler_setup = dataclasses.replace(sequence.setup, **{option.name: getattr(Setup(), option.name)})
        yield dataclasses.replace(sequence, setup=simpler_setup)
    for boundary in ("none", "sync"):
        committed = [
            dataclasses.replace(step, boundary="commit") if step.boundary == boundary else step for step in steps
        ]
        yield dataclasses.replace(sequence, steps=tuple(committed))
