"""The registry client, against the double: credentials, TLS, modes, refusals and how much it asks."""

import base64
import ssl
import subprocess

import pytest
from registry_double import RegistryDouble


@pytest.fixture
def double(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)")
    with RegistryDouble() as registry:
        yield registry


def test_credentials_are_sent_and_never_shown(double, make_sidecar):
    secret = "s3cr3t:@"
    basic = "Basic " + base64.b64encode(f"me:{secret}".encode()).decode()
    for settings, expected in [
        ({"user": "me", "password": secret}, basic),
        ({"url": double.url.replace("//", "//me:s3cr3t%3A%40@")}, basic),
        ({"token": secret}, f"Bearer {secret}"),
    ]:
        sidecar = make_sidecar({"registry": settings}, registry=double)
        double.authorization = expected
        accepted = sidecar.command("check")
        double.authorization = "something else"
        refused = sidecar.command("check", expect=1)
        assert "refused access (HTTP 401)" in refused.stdout + refused.stderr
        assert "s3cr3t" not in accepted.stdout + accepted.stderr + refused.stdout + refused.stderr


def test_tls_is_verified_both_ways(db, make_sidecar, tmp_path):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    with RegistryDouble(context) as double:
        sidecar = make_sidecar(registry=double)
        untrusted = sidecar.command("check", expect=1)
        assert "registry.ca_file" in untrusted.stdout + untrusted.stderr
        sidecar.configure({"registry": {"ca_file": certificate}})
        sidecar.command("check", expect=1)
        assert not double.requests
        sidecar.configure({"registry": {"certificate_file": certificate, "key_file": key}})
        sidecar.command("check")


def test_a_url_without_the_api_s_path_gets_the_cure(db, registry, make_sidecar):
    run = make_sidecar({"registry": {"url": registry.url.removesuffix("/apis/ccompat/v7")}}).command("check", expect=1)
    assert "/apis/ccompat/v7" in run.stdout + run.stderr


def test_a_read_only_or_refusing_registry_stops_the_pipeline_and_loses_nothing(db, double, make_sidecar):
    sidecar = make_sidecar(registry=double)
    sidecar.command("check", "--register")
    double.read_only = True
    sidecar.catch_up()
    db.sql("INSERT INTO t VALUES (2, 2); ALTER TABLE t ADD b int; INSERT INTO t VALUES (3, 3, 3)")
    assert "is in read-only mode" in sidecar.catch_up(expect=1).stderr

    double.read_only, double.refusal = False, "FIELD_ADDED is forbidden here"
    checked = sidecar.command("check", expect=1)
    assert double.refusal in checked.stdout + checked.stderr
    assert double.refusal in sidecar.catch_up(expect=1).stderr

    double.refusal = None
    sidecar.catch_up()
    assert sorted(record.after["id"] for record in sidecar.records("t") if record.op == "I") == [2, 3]


@pytest.mark.slow
def test_a_rebuilt_registry_may_not_change_key_bytes(db, double, make_sidecar):
    sidecar = make_sidecar(registry=double)
    sidecar.catch_up()
    double.subjects.clear()
    double.texts[:] = ['syntax = "proto3"; message Other {}'] * 5
    db.sql("UPDATE t SET a = 2")
    assert "under another id" in sidecar.catch_up(expect=1).stderr
    assert "new `topic`" in sidecar.command("check", expect=1).stdout
    sidecar.catch_up("--recover", expect=1)
    sidecar.configure({"defaults": {"topic": "{name}.v2.{table}"}})
    sidecar.catch_up()
    sidecar.command("verify")


def test_a_table_costs_few_requests_however_often_it_is_described(db, double, make_sidecar):
    sidecar = make_sidecar(registry=double)
    sidecar.catch_up()
    assert len([request for request in double.requests if sidecar.name in request]) <= 6
    for row in range(2, 20):
        db.sql(f"ALTER TABLE t ALTER a {'SET' if row % 2 else 'DROP'} NOT NULL; INSERT INTO t VALUES ({row}, 0)")
    double.requests.clear()
    sidecar.catch_up()
    assert len([request for request in double.requests if sidecar.name in request]) == 2
