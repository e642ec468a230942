"""make bench BENCH='ARGUMENTS'"""

import argparse
import importlib
import pkgutil
import signal
import sys

from . import suites
from .backlog import OUTPUT
from .report import write_report
from .session import Options, Session, forget_kept_backlogs

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def names(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'")
    add = parser.add_argument
    add("suites", nargs="*", default=["headline", "plugins"], help=f"all, or some of: {', '.join(SUITES)}")
    add("--workload", type=names, default=[], help="only these, separated by commas")
    add("--subject", type=names, default=[], help="only these, separated by commas")
    add("--scale", type=float, default=1, help="multiplies every workload's size")
    add("--repeats", type=int, help="runs of each subject; 3 by default, and 1 in the wide suite")
    add("--keep", action="store_true", help="keep the backlogs, and use those kept earlier")
    add("--forget", action="store_true", help="remove the kept backlogs and stop")
    add("--perf", action="store_true", help="record the sidecar in build/bench/WORKLOAD.SUBJECT.perf")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="an option for the sidecar")
    arguments = parser.parse_args()
    if arguments.suites == ["all"]:
        arguments.suites = SUITES
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}; there are {', '.join(SUITES)}")
    return arguments


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = parse_arguments()
    if given.forget:
        forget_kept_backlogs()
        return 0
    options = Options(given.workload, given.subject, given.scale, given.repeats, given.keep, given.perf, given.set)
    measured = failed = False
    with Session(options) as session:
        for name in given.suites:
            suite = importlib.import_module(f"{suites.__name__}.{name}").SUITE
            results = session.run(suite)
            if results.runs or results.failures:
                print(write_report(name, suite, results, options), flush=True)
            measured |= bool(results.runs)
            failed |= bool(results.failures)
        session.say(f"the reports are in {OUTPUT}" if measured else "nothing was measured")
    return int(failed or not measured)


if __name__ == "__main__":
    sys.exit(main())
