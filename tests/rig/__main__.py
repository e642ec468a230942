"""The rig for shell scripts: tests/python -m rig COMMAND."""

import argparse
import contextlib
import signal

from . import downloads
from .shared import BROKERS_VARIABLE, REGISTRY_VARIABLE, kafka_and_registry


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), kafka_and_registry() as (kafka, registry):
        print(f"export {BROKERS_VARIABLE}={kafka.brokers} {REGISTRY_VARIABLE}={registry.url}", flush=True)
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/python -m rig")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("serve", help="run Kafka and the registry until interrupted")
    commands.add_parser("fetch", help="download Kafka and the registry")
    conda = commands.add_parser("pgxs", help="fetch a server; print make's arguments for it, one to a line")
    conda.add_argument("major", type=int, choices=downloads.POSTGRES_VERSIONS)
    arguments = parser.parse_args()
    if arguments.command == "serve":
        serve()
    elif arguments.command == "fetch":
        downloads.kafka_classpath()
        downloads.apicurio_jar()
    else:
        print(*downloads.conda_make_arguments(arguments.major), sep="\n")


if __name__ == "__main__":
    main()
