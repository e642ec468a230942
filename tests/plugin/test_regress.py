import subprocess
from pathlib import Path

import pytest

from rig.downloads import ROOT
from rig.process import HOST, clean_environment, output_of

REGRESS = ROOT / "regress"


def run_pg_regress(db, results, *arguments):
    pgxs = Path(output_of([db.server.pg_config, "--pgxs"]).strip())
    command = [
        pgxs.parents[1] / "test" / "regress" / "pg_regress",
        *["--use-existing", f"--dbname={db.name}", f"--host={HOST}", f"--port={db.server.port}", "--user=postgres"],
        *[f"--bindir={db.server.bin}", "--encoding=UTF8", f"--outputdir={results}", *arguments],
    ]
    done = subprocess.run(command, cwd=REGRESS, env=clean_environment(), capture_output=True, text=True)
    differences = results / "regression.diffs"
    assert done.returncode == 0, done.stdout + done.stderr + (differences.read_text() if differences.exists() else "")


def test_each_file(db, tmp_path):
    run_pg_regress(db, tmp_path, "--schedule=schedule")


@pytest.mark.slow
def test_all_files_in_one_session(db, tmp_path):
    """Nothing is left over from one use of the plugin to the next. Under valgrind this is also far quicker."""
    names = (REGRESS / "schedule").read_text().replace("test:", "").split()
    for folder, suffix in [("sql", "sql"), ("expected", "out")]:
        (tmp_path / folder).mkdir()
        joined = b"".join((REGRESS / folder / f"{name}.{suffix}").read_bytes() for name in names)
        (tmp_path / folder / f"all.{suffix}").write_bytes(joined)
    run_pg_regress(db, tmp_path, f"--inputdir={tmp_path}", "all")
