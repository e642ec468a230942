"""Distributes scripts over batches, and shrinks the sequences that fail."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from migration_generator import Script, Sequence, generate_shrink_candidates
from migration_oracle import Failure
from migration_runner import Services, run_batch

MAX_BATCH_SIZE = 50
# A batch spends much of its time waiting for the pipeline's timers.
WORKER_COUNT = 3


@dataclass
class FailedSequence:
    sequence: Sequence
    failures: list[Failure]

    def get_signature(self) -> tuple[str, str, frozenset[str]]:
        return self.failures[0].kind, self.sequence.environment.plugin, frozenset(self.sequence.list_ddl_names())


def run_scripts(services: Services, scripts: Iterable[Script]) -> Iterator[tuple[Script, list[Failure]]]:
    """Yields each distinct script with its failures, as soon as its batch ends."""
    unique_scripts = sorted(dict.fromkeys(scripts), key=lambda script: script.environment)
    batches: list[list[Script]] = []
    for _, group in itertools.groupby(unique_scripts, lambda script: script.environment):
        members = list(group)
        batch_count = math.ceil(len(members) / MAX_BATCH_SIZE)
        batches += [members[index::batch_count] for index in range(batch_count)]
    executor = ThreadPoolExecutor(WORKER_COUNT)
    try:
        futures = {executor.submit(run_batch, services, batch): batch for batch in batches}
        for index, future in enumerate(as_completed(futures), 1):
            batch, results = futures[future], future.result()
            summary = f"{sum(map(bool, results))} of {len(batch)} failed"
            print(f"batch {index} of {len(batches)}, {batch[0].environment}: {summary}", flush=True)
            yield from zip(batch, results, strict=True)
    finally:
        executor.shutdown(cancel_futures=True)


def find_failed_sequences(services: Services, sequences: list[Sequence]) -> Iterator[FailedSequence]:
    sequences_by_script = defaultdict(list)
    for sequence in sequences:
        sequences_by_script[sequence.build_script()].append(sequence)
    for script, failures in run_scripts(services, sequences_by_script):
        if failures:
            yield from (FailedSequence(sequence, failures) for sequence in sequences_by_script[script])


def select_distinct(failed_sequences: list[FailedSequence]) -> list[FailedSequence]:
    """Omits each failure for which a shorter sequence has the same kind of failure and a subset of its DDL."""
    distinct: list[FailedSequence] = []
    for failed in sorted(
        failed_sequences, key=lambda failed: (len(failed.get_signature()[2]), get_size(failed.sequence))
    ):
        kind, plugin, ddl_names = failed.get_signature()
        signatures = (other.get_signature() for other in distinct)
        if not any((kind, plugin) == other[:2] and other[2] <= ddl_names for other in signatures):
            distinct.append(failed)
    return distinct


def get_size(sequence: Sequence) -> tuple[int, int]:
    lines = sequence.build_script().lines
    return len(lines), sum(map(len, lines))


def shrink_sequences(services: Services, failed_sequences: list[FailedSequence]) -> list[FailedSequence]:
    """Replaces each sequence by its smallest candidate with the same kind of failure, until none has one.

    The candidates of all sequences run together in each round.
    """
    minimal: list[FailedSequence] = []
    while failed_sequences:
        candidate_lists = [
            [
                other
                for other in generate_shrink_candidates(failed.sequence)
                if get_size(other) < get_size(failed.sequence)
            ]
            for failed in failed_sequences
        ]
        results = dict(run_scripts(services, (other.build_script() for other in itertools.chain(*candidate_lists))))
        shrunk: list[FailedSequence] = []
        for failed, candidates in zip(failed_sequences, candidate_lists, strict=True):
            for candidate in sorted(candidates, key=get_size):
                kind = failed.failures[0].kind
                if failures := [failure for failure in results[candidate.build_script()] if failure.kind == kind]:
                    shrunk.append(FailedSequence(candidate, failures))
                    break
            else:
                minimal.append(failed)
        failed_sequences = shrunk
    return minimal
