"""What `make deb` and `make install` produce, and the Compose file."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rig import ROOT, Postgres, Sidecar
from rig.process import HOST, free_port, output_of
from rig.scripts import make, run_script
from rig.tools import program

pytestmark = pytest.mark.slow


def test_the_packages_work_outside_the_checkout(tmp_path, monkeypatch, kafka, registry):
    make("deb", f"PACKAGES={tmp_path}", f"STAGE={tmp_path}/stage")
    root = tmp_path / "root"
    depends = {}
    for package in tmp_path.glob("*.deb"):
        output_of(["dpkg-deb", "--extract", package, root])
        depends[package.name.partition("_")[0]] = output_of(["dpkg-deb", "--field", package, "Depends"])

    monkeypatch.setenv("CDCPROTO_TEST_BINARY", str(root / "usr/bin/cdcproto"))
    with Postgres(libraries=list(root.rglob("cdcproto.so"))) as server:
        assert "librdkafka1" in depends["cdcproto"]
        assert f"postgresql-{server.major}" in depends[f"postgresql-{server.major}-cdcproto"]
        db = server.create_database()
        db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        with Sidecar({"source": {"url": db.url}}, kafka, registry) as sidecar:
            sidecar.catch_up(cwd=tmp_path)
            db.sql("INSERT INTO t VALUES (2)")
            sidecar.catch_up(cwd=tmp_path)
            assert sidecar.fold("t") == db.keyed_rows("t")

    assert rb"until\-caught\-up" in gzip.decompress((root / "usr/share/man/man1/cdcproto.1.gz").read_bytes())
    assert (root / "usr/share/bash-completion/completions/cdcproto").exists()

    elf = output_of(["readelf", "--wide", "--dynamic", "--segments", "--dyn-syms", root / "usr/bin/cdcproto"])
    for mark in ("BIND_NOW", "Flags:.* PIE", "GNU_RELRO", "GNU_STACK .* RW ", "__stack_chk_fail", "printf_chk"):
        assert re.search(mark, elf), mark


def test_installing_as_another_user_leaves_nothing_of_theirs_in_the_build_folder(tmp_path):
    def written():
        return {file: file.stat().st_mtime_ns for file in (ROOT / "build").glob("cdcproto*")}

    make("sidecar")
    before = written()
    make("install-sidecar", f"PREFIX={tmp_path}")
    assert written() == before and (tmp_path / "share/man/man1/cdcproto.1").stat().st_mode & 0o777 == 0o644


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_installed_unit(tmp_path):
    make("install-sidecar", f"PREFIX={tmp_path}")
    unit = tmp_path / "lib/systemd/system/cdcproto@.service"
    checked = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and "cdcproto" not in checked.stderr, checked.stderr


def test_the_compose_file_is_valid_and_its_pipeline_runs(db, kafka, registry):
    stack = json.loads(output_of([program("docker-compose"), "config", "--format", "json"], cwd=ROOT))
    services = stack["services"]
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
    assert all((ROOT / item["build"]["dockerfile"]).exists() for item in services.values() if "build" in item)

    for mount in sorted(services["postgres"]["configs"], key=lambda mount: mount["target"]):
        script = stack["configs"][mount["source"]]
        if "file" in script:
            run_script(db, Path(script["file"]).name)
        else:
            db.sql(script["content"])
    with Sidecar({}, kafka, registry) as sidecar:
        here = {
            "CDCPROTO_NAME": sidecar.name,
            "CDCPROTO_SOURCE_URL": db.url_for("cdc"),
            "CDCPROTO_KAFKA_BROKERS": kafka.brokers,
            "CDCPROTO_REGISTRY_URL": registry.url,
            "CDCPROTO_HTTP_LISTEN": f"{HOST}:{free_port()}",
        }
        assert here.keys() <= services["cdcproto"]["environment"].keys()
        sidecar.catch_up(env=services["cdcproto"]["environment"] | here)
        assert len(sidecar.fold("invoice")) == db.value("SELECT count(*) FROM invoice")
