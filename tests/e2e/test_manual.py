"""The set-up page is followed as written, and the manual's links and paths lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from rig import Postgres, Process
from rig.downloads import ROOT
from rig.process import clean_environment, output_of, unique_name
from rig.sidecar import built_binary

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), anchor
    for path in re.findall(r"`((?:proto|plugin|sidecar|sql|tests)/[\w./*@-]*)`", text):
        assert list(ROOT.glob(path)), path


def test_the_set_up_page_works(kafka, registry, tmp_path):
    name = unique_name("shop")
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "setup.md").read_text(), re.DOTALL)
    _install, prepare, watch, config, use, drop = (text for _, text in blocks)
    (tmp_path / "sql").symlink_to(ROOT / "sql")
    with Postgres() as server:
        db = server.create_database("shop")
        db.sql("CREATE TABLE orders (id int PRIMARY KEY, item text); INSERT INTO orders VALUES (1, 'lamp')")
        for example, ours in {
            "localhost:9092": kafka.brokers,
            "http://localhost:8081": registry.url,
            "name: shop": f"name: {name}",
        }.items():
            config = config.replace(example, ours)
        (tmp_path / "shop.yaml").write_text(config)
        environment = clean_environment() | {
            "PATH": f"{built_binary().parent}:{server.bin}:{os.environ['PATH']}",
            "PGHOST": "127.0.0.1",
            "PGPORT": str(server.port),
            "PGUSER": "postgres",
            "CDC_PASSWORD": "typed",
        }
        script = prepare.replace("sudo -u postgres ", "")
        script += watch.replace("...", "typed").rstrip() + " --until-caught-up\n"
        script += use.replace("shop.public", f"{name}.public") + drop
        # With no terminal, psql reads the new password from standard input.
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=environment,
            input="typed\ntyped\n",
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.count('"item":"lamp"') == 2
        assert "public.orders: equal" in done.stdout
        assert db.sql("SELECT FROM pg_replication_slots") == []
    assert kafka.partition_count(f"{name}.public.orders") == 6
    kafka.delete_topics(*kafka.topics(f"{name}."))


def test_the_python_consumer_works(db, kafka, sidecar, tmp_path):
    db.sql("CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders VALUES (1, 'lamp'), (2, NULL)")
    sidecar.catch_up()
    db.sql("DELETE FROM orders WHERE id = 1")
    sidecar.catch_up()
    for name, flags in ("orders", []), ("orders_key", ["--key"]):
        (tmp_path / f"{name}.proto").write_text(sidecar.command("schema", "public.orders", *flags).stdout)
    output_of(["protoc", "-I.", "-I/usr/include", "--python_out=.", "orders.proto", "orders_key.proto"], cwd=tmp_path)
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "consuming.md").read_text())
    example = example.replace("shop.public.orders", sidecar.topic("orders")).replace("kafka:9092", kafka.brokers)
    (tmp_path / "consume.py").write_text(example)
    consumer = Process([sys.executable, "-u", tmp_path / "consume.py"], tmp_path / "log")
    try:
        consumer.wait_for(lambda: "deleted 1" in consumer.log, "the tombstone")
        assert {"R 1 lamp", "R 2 None"} <= set(consumer.log.splitlines())
    finally:
        consumer.kill()
