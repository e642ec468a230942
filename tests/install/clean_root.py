"""Installs the last commit in empty Debian roots, by the Dockerfiles' steps and by `make install`, and runs it there.

Needs root and debootstrap.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from rig import ROOT, Decoder, Kafka, Process, Registry, fold, free_port
from rig.process import HOST, is_listening, unique_name
from rig.shared import kafka_and_registry

SUITE = "trixie"
POSTGRES_MAJOR = "17"
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "DEBIAN_FRONTEND": "noninteractive",
    "PG_MAJOR": POSTGRES_MAJOR,
}


def shell(root: Path, line: str, user: str = "root") -> list[str | Path]:
    return ["chroot", f"--userspec={user}", root, "sh", "-ec", line]


def run(root: Path, line: str, user: str = "root") -> None:
    print(f"== {root.name}: {line}", flush=True)
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    subprocess.run(shell(root, line, user), env=ENVIRONMENT | proxies, check=True)


def steps_of(dockerfile: str, stage: int) -> list[str]:
    text = (ROOT / "sidecar" / "deploy" / dockerfile).read_text().replace("\\\n", "")
    return re.findall(r"^RUN (.*)", text.split("\nFROM ")[stage], re.MULTILINE)


def bootstrap(root: Path) -> None:
    subprocess.run(["debootstrap", "--variant=minbase", SUITE, root], check=True)
    # As in Debian's images, installing a server does not start it.
    policy = root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)


def publish_a_table(root: Path, user: str, share: str, kafka: Kafka, registry: Registry) -> None:
    name, port = unique_name("p"), free_port()
    programs = f"/usr/lib/postgresql/{POSTGRES_MAJOR}/bin"
    psql = f"psql -q -h {HOST} -p {port} -U postgres"
    server = f"exec {programs}/postgres -D /tmp/data -h {HOST} -p {port} -k '' -c dynamic_shared_memory_type=mmap"
    pipeline = f"--name {name} --source postgresql://cdc@{HOST}:{port}/postgres"
    catch_up = f"cdcproto run --until-caught-up {pipeline} --brokers {kafka.brokers} --registry {registry.url}"
    set_up = [(f"{psql} -f {share}/server.sql -f {share}/shop.sql -f {share}/role.sql", "root")]
    work = [(catch_up, user), (f"{psql} -c 'DELETE FROM invoice WHERE id = 2'", "root"), (catch_up, user)]

    run(root, f"{programs}/initdb -D /tmp/data -A trust --no-sync", "postgres")
    for steps in set_up, work:
        postgres = Process(shell(root, server, "postgres"), root / "postgres.log", env=ENVIRONMENT)
        postgres.wait_for(lambda: is_listening(port))
        run(root, f"until {programs}/pg_isready -h {HOST} -p {port}; do sleep 0.1; done")
        for line, who in steps:
            run(root, line, who)
        postgres.terminate(signal.SIGINT)
    assert set(fold(Decoder(registry).read(kafka, f"{name}.public.invoice"))) == {(1,), (3,)}


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="cdcproto-roots-", dir="/var/tmp") as folder:
        builder, image = Path(folder, "builder"), Path(folder, "image")
        bootstrap(builder)
        subprocess.run(["cp", "--archive", builder, image], check=True)
        subprocess.run(["git", "clone", "--quiet", ROOT, builder / "src"], check=True)

        for line in [*steps_of("Dockerfile.postgres", 1), *steps_of("Dockerfile", 1)]:
            run(builder, f"cd /src; {line}")
        run(builder, "test -f /out/usr/lib/postgresql/$PG_MAJOR/lib/cdcproto.so")
        shutil.copytree(builder / "src/build/packages", image / "tmp/packages")
        for line in steps_of("Dockerfile", 2):
            run(image, line)
        run(image, "du -shx /; cdcproto --version; test $(stat -c %a:%G /etc/cdcproto) = 750:cdcproto")

        run(builder, "apt-get install -y postgresql; cd /src; OLDEST_GCC=14 make deb-plugin install")
        run(builder, "mv /src/build/packages /; rm -r /src")
        shutil.copytree(builder / "packages", image / "packages")
        run(image, "apt-get update; apt-get install -y --no-install-recommends /packages/postgresql-*.deb")

        with kafka_and_registry() as (kafka, registry):
            publish_a_table(builder, "nobody", "/usr/local/share/cdcproto", kafka, registry)
            publish_a_table(image, "65532:65532", "/usr/share/cdcproto", kafka, registry)
        run(image, "apt-get purge -y cdcproto postgresql-$PG_MAJOR-cdcproto; test ! -e /usr/bin/cdcproto")
    print("Both installations published the table.")


if __name__ == "__main__":
    main()
