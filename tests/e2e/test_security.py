"""TLS, authentication and least privilege against real servers, and secrets that stay secret."""

import base64
import os
import re
import shutil

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from psycopg.sql import SQL

from rig import ROOT, Kafka, KafkaCluster, Postgres, read_raw, wait_for
from rig.certificates import Authority
from rig.endpoints import Endpoints
from rig.gateway import Gateway
from rig.process import HOST, free_port, output_of, unprivileged
from rig.scripts import make, run_script
from rig.sidecar import merged
from rig.tools import prefix_of

# Every secret here holds this word, which must never come back out.
WORD = "hunter2"
PASSWORD = f"{WORD} 'p@ss:/%é"
KAFKA_PASSWORD = f"{WORD}-kafka"
CLOSED = f"{HOST}:{free_port()}"
DEBUG = {"log": {"level": "debug"}}
TABLE = "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a')"


def assert_no_secret(sidecar):
    for run in sidecar.runs:
        assert WORD not in run.log + run.stdout


def assert_publishes(db, sidecar):
    sidecar.catch_up()
    db.sql("INSERT INTO t SELECT max(id) + 1 FROM t")
    sidecar.catch_up()
    assert sidecar.fold("t") == db.keyed_rows("t")
    assert_no_secret(sidecar)


def assert_refused(sidecar, reason, **options):
    run = sidecar.command("check", expect=None, **options)
    assert run.returncode in (1, 2) and re.search(reason, run.stdout + run.log, re.IGNORECASE), run.stdout + run.log
    assert_no_secret(sidecar)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def stranger(authority):
    return Authority(authority.folder, "stranger")


@pytest.fixture(scope="module")
def strict_postgres(authority):
    """Its role `cdc` gets in only over TLS, with SCRAM."""
    server = Postgres({"ssl": "on", "ssl_ca_file": authority.certificate.name})
    for file in [authority.certificate, *authority.issue("server", f"IP:{HOST},DNS:db.example.com")]:
        copy = shutil.copy(file, server.data)
        if owner := unprivileged():
            os.chown(copy, owner["user"], owner["group"])
    rules = ["host all postgres all trust", "hostssl all cdc all scram-sha-256", "hostssl all certified all cert"]
    (server.data / "pg_hba.conf").write_text("\n".join(rules))
    with server:
        yield server


@pytest.fixture
def secured(strict_postgres, authority, make_sidecar):
    """A database whose tables another role owns, and a pipeline that has only what sql/role.sql grants."""
    db = strict_postgres.create_database()
    db.sql(f"REVOKE ALL ON DATABASE {db.name} FROM public; REVOKE ALL ON SCHEMA public FROM public")
    db.sql(f"CREATE ROLE {db.name}_owner; GRANT ALL ON SCHEMA public TO {db.name}_owner")
    db.sql(f"SET LOCAL ROLE {db.name}_owner; {TABLE}")
    run_script(db, "role.sql")
    db.sql(SQL("ALTER ROLE cdc PASSWORD {}").format(PASSWORD))
    url = f"{db.url_for('cdc')}?sslmode=verify-full&sslrootcert={authority.certificate}&channel_binding=require"
    return db, make_sidecar({"source": {"url": url, "password": PASSWORD}} | DEBUG)


def use_every_command(db, sidecar, owner="postgres"):
    """Snapshot, a new table that gains a key, a large unchanged value, TRUNCATE, and the commands beside `run`."""
    sidecar.command("check")
    assert_publishes(db, sidecar)
    db.sql(f"SET LOCAL ROLE {owner}; CREATE TABLE later (id int); INSERT INTO later VALUES (1)")
    sidecar.catch_up()
    db.sql("ALTER TABLE later ADD PRIMARY KEY (id)")
    db.sql("TRUNCATE t; INSERT INTO t SELECT 7, string_agg(md5(n::text), '') FROM generate_series(1, 500) n")
    db.sql("UPDATE t SET id = 8")
    sidecar.command("resync", "public.later")
    sidecar.catch_up()
    assert [sidecar.fold(table) for table in ("t", "later")] == [db.keyed_rows("t"), db.keyed_rows("later")]
    for command in ["verify"], ["status"], ["schema", "public.t"], ["tail", sidecar.topic("t")], ["drop", "--yes"]:
        sidecar.command(*command)
    assert_no_secret(sidecar)


def test_the_least_privilege_role_is_enough_over_tls_and_scram(secured):
    db, sidecar = secured
    use_every_command(db, sidecar, f"{db.name}_owner")
    assert (
        db.value(
            "SELECT has_table_privilege('cdc', 't', 'INSERT, UPDATE, DELETE, TRUNCATE') OR rolsuper "
            "FROM pg_roles WHERE rolname = 'cdc'"
        )
        is False
    )


def test_postgres_is_refused_with_a_wrong_password_authority_or_name(secured, authority, stranger):
    _, sidecar = secured
    good = dict(sidecar.config["source"])
    for change, reason in [
        ({"password": f"{WORD}-wrong"}, "password authentication failed"),
        ({"url": good["url"].replace(str(authority.certificate), str(stranger.certificate))}, "verify failed"),
        ({"url": good["url"] + f"&host=localhost&hostaddr={HOST}"}, "does not match host name"),
    ]:
        sidecar.configure({"source": good | change})
        assert_refused(sidecar, reason)


def remote_url(db, user, name="db.example.com"):
    """A server on another machine as far as TLS can tell: hostaddr keeps the connection here."""
    return f"postgresql://{user}@{name}:{db.server.port}/{db.name}?hostaddr={HOST}"


def test_a_remote_postgres_is_verified_with_no_sslmode_given(secured, authority):
    db, sidecar = secured
    system_trusts_it = {"SSL_CERT_FILE": str(authority.certificate)}
    sidecar.configure({"source": {"url": remote_url(db, "cdc")}})
    assert_refused(sidecar, "(?s)certificate verify failed.*sslrootcert=FILE")
    sidecar.catch_up(env=system_trusts_it)
    sidecar.command("check", env={"PGSSLMODE": "require"})

    sidecar.configure({"source": {"url": remote_url(db, "cdc", "other.example.com")}})
    assert_refused(sidecar, "does not match host name", env=system_trusts_it)
    for query in f"&sslrootcert={authority.certificate}", "&sslmode=require":
        sidecar.configure({"source": {"url": remote_url(db, "cdc") + query}})
        sidecar.command("check")


@pytest.mark.parametrize("origin", ["url", "host list", "variables", "service", "service variable"])
def test_a_remote_postgres_with_no_tls_is_refused_unless_sslmode_allows_it(db, sidecar, tmp_path, origin):
    db.sql(TABLE)
    service_file = tmp_path / "services"
    service_file.write_text(f"[shop]\nhost=db.example.com\nhostaddr={HOST}\n")
    base = f"postgresql://postgres@/{db.name}?port={db.server.port}"
    query, env = {
        "url": (f"&host=db.example.com&hostaddr={HOST}", {}),
        "host list": (f"&host=db.example.com,localhost&hostaddr={HOST},{HOST}", {}),
        "variables": ("", {"PGHOST": "db.example.com", "PGHOSTADDR": HOST}),
        "service": ("&service=shop", {"PGSERVICEFILE": str(service_file)}),
        "service variable": ("", {"PGSERVICEFILE": str(service_file), "PGSERVICE": "shop"}),
    }[origin]
    sidecar.configure({"source": {"url": base + query}})
    assert_refused(sidecar, "(?s)does not support SSL.*sslmode=disable", env=env)
    assert "sslmode=disable" in sidecar.command("run", "--until-caught-up", expect=1, env=env).log

    if origin == "variables":
        env["PGSSLMODE"] = "prefer"
    elif origin == "service":
        service_file.write_text(f"{service_file.read_text()}sslmode=disable\n")
    else:
        sidecar.configure({"source": {"url": f"{base}{query}&sslmode=prefer"}})
    sidecar.command("check", env=env)


def test_a_local_postgres_needs_tls_only_if_a_certificate_is_configured(db, sidecar, authority):
    url = f"postgresql://postgres@/{db.name}?port={db.server.port}&host={HOST},localhost"
    sidecar.configure({"source": {"url": url}})
    assert "encrypted" not in sidecar.command("check").log
    sidecar.configure({"source": {"url": f"{url}&sslrootcert={authority.certificate}"}})
    assert_refused(sidecar, "does not support SSL")


def test_a_client_certificate_to_postgres(secured, authority):
    db, sidecar = secured
    client = authority.issue("certified")
    run_script(db, "role.sql", role="certified")
    sidecar.configure({"source": {"url": f"{db.url_for('certified')}?sslrootcert={authority.certificate}"}})
    assert_refused(sidecar, "requires a valid client certificate")
    sidecar.config["source"]["url"] += f"&sslcert={client.certificate}&sslkey={client.key}"
    assert_publishes(db, sidecar)


@pytest.mark.parametrize(
    "change",
    [
        {"source": {"url": f"postgresql://cdc:{WORD}%zz@{CLOSED}/shop"}},
        {"source": {"url": f"postgresql://cdc:{WORD}@[{CLOSED}/shop"}},
        {"source": {"url": f"postgresql://cdc:a@{HOST}:{WORD}@{CLOSED}/shop"}},
        {"source": {"url": f"postgresql://{HOST}:a{WORD}/b@{CLOSED}/shop"}},
        {"source": {"url": f"postgresql://{CLOSED}/shop?password=a&{WORD}"}},
        {"source": {"url": f"postgresql://cdc:{WORD}@{CLOSED}/shop"}},
        {"source": {"url": f"postgress://cdc:{WORD}@{CLOSED}/shop"}},
        {"source": {"url": f"odbc:Driver=Missing;PWD={WORD}"}},
        {"registry": {"url": f"htp://cdc:{WORD}@{CLOSED}"}},
        {"registry": {"url": f"http://cdc:{WORD}@{CLOSED}"}},
        {"registry": {"headers": {"X-Key": f"{WORD}\r\nX-Other: 1"}}},
        {"kafka": {"properties": {"security.protocol": "plaintext", "sasl.pasword": WORD}}},
        {"kafka": {"properties": {"security.protocol": WORD}}},
        {
            "kafka": {
                "properties": {
                    "security.protocol": "plaintext",
                    "sasl.jaas.config": f'Module required password="{WORD}";',
                }
            }
        },
    ],
    ids=range(14),
)
def test_a_mistake_beside_a_secret_does_not_print_it(sidecar, change):
    sidecar.configure(change | DEBUG)
    assert_refused(sidecar, "error|problem")


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["basic", "bearer", "header", "certificate"])
def test_the_registry_over_https(db, sidecar, registry, authority, way):
    client = authority.issue("client")
    required, credentials = {
        "basic": (basic("cdc", PASSWORD), {"user": "cdc", "password": PASSWORD}),
        "bearer": ({"Authorization": f"Bearer {WORD}"}, {"token": WORD}),
        "header": ({"X-Key": WORD}, {"headers": {"X-Key": WORD}}),
        "certificate": ({}, {"certificate_file": str(client.certificate), "key_file": str(client.key)}),
    }[way]
    db.sql(TABLE)
    clients = authority.certificate if way == "certificate" else None
    with Gateway(registry, authority.issue("registry"), required, clients) as gateway:
        sidecar.configure({"registry": {"url": gateway.url, "ca_file": str(authority.certificate)}} | DEBUG)
        assert_refused(sidecar, "registry")
        sidecar.configure({"registry": credentials})
        assert_publishes(db, sidecar)


def test_the_registrys_certificate_is_verified(sidecar, registry, authority):
    with Gateway(registry, authority.issue("registry"), {}) as gateway:
        sidecar.configure({"registry": {"url": gateway.url}})
        assert_refused(sidecar, "certificate")
    with Gateway(registry, authority.issue("elsewhere", "DNS:registry.example.com"), {}) as gateway:
        sidecar.configure({"registry": {"url": gateway.url, "ca_file": str(authority.certificate)}})
        assert_refused(sidecar, "certificate")


@pytest.mark.slow
def test_no_secret_reaches_the_pages_or_the_state_topic(secured, kafka, registry, authority):
    db, sidecar = secured
    pages = Endpoints()
    with Gateway(registry, authority.issue("registry"), basic("cdc", WORD)) as gateway:
        url = gateway.url.replace("//", f"//cdc:{WORD}@")
        sidecar.configure({"registry": {"url": url, "ca_file": str(authority.certificate)}} | pages.config)
        run = sidecar.start()
        run.wait_for(lambda: pages.metric("records_total"))
    db.sql("ALTER TABLE t ADD COLUMN more int; INSERT INTO t VALUES (2)")
    run.wait_for(lambda: pages.status()["last_error"], "the registry to be missed")
    assert WORD not in pages.get("/status")[1] + pages.get("/metrics")[1]
    state = read_raw(kafka, f"{sidecar.name}.state")
    assert state and not any(WORD.encode() in record.raw_key + (record.raw_value or b"") for record in state)
    run.kill()
    assert_no_secret(sidecar)


@pytest.fixture(scope="module")
def strict_kafka(authority):
    """Only the tests' own plain listener is trusted. On the others a client has just what its ACLs give."""
    login = "org.apache.kafka.common.security.{}LoginModule required {};"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("broker").pem,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.certificate,
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.tls.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": authority.issue("other", "DNS:kafka.example.com").pem,
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": login.format("plain.Plain", f'user_cdc="{KAFKA_PASSWORD}"'),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": login.format("scram.Scram", ""),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    listeners = {"TLS": "SSL", "MISNAMED": "SSL", "SASL": "SASL_SSL"}
    with KafkaCluster(properties=properties, listeners=listeners) as cluster:
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion("cdc", scram, KAFKA_PASSWORD.encode())
        cluster.admin.alter_user_scram_credentials([user])["cdc"].result(60)
        yield cluster


def grant_documented_acls(kafka: Kafka, name: str):
    """Reads them from the table in the manual."""
    rows = re.findall(
        r"^\| (Topic|TransactionalId) \| `(.*)`, (literal|prefixed) \| (.*) \|$",
        (ROOT / "docs/security.md").read_text(),
        re.MULTILINE,
    )
    acls = [
        AclBinding(
            ResourceType[constant(kind)],
            resource.replace("shop", name),
            ResourcePatternType[pattern.upper()],
            "User:cdc",
            "*",
            AclOperation[constant(operation)],
            AclPermissionType.ALLOW,
        )
        for kind, resource, pattern, operations in rows
        for operation in operations.split(", ")
    ]
    for answer in kafka.admin.create_acls(acls).values():
        answer.result(60)
    anything = AclBindingFilter(
        ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    wait_for(lambda: set(acls) <= set(kafka.admin.describe_acls(anything).result(60)), "the ACLs")


def constant(word):
    return re.sub("(?<=.)(?=[A-Z])", "_", word).upper()


@pytest.fixture
def over_kafka(db, strict_kafka, make_sidecar, authority):
    """A pipeline that reaches the strict cluster by one of its listeners."""
    db.sql(TABLE)

    def connect(listener, properties, acls=True):
        trust = {"security.protocol": "ssl", "ssl.ca.location": str(authority.certificate)}
        settings = {"brokers": strict_kafka.address(listener), "properties": merged(trust, properties)}
        sidecar = make_sidecar({"kafka": settings} | DEBUG, kafka=strict_kafka)
        if acls:
            grant_documented_acls(strict_kafka, sidecar.name)
        return sidecar

    return connect


def sasl(mechanism, password=KAFKA_PASSWORD):
    return {
        "security.protocol": "sasl_ssl",
        "sasl.mechanism": mechanism,
        "sasl.username": "cdc",
        "sasl.password": password,
    }


@pytest.mark.slow
def test_the_documented_acls_are_enough_with_a_client_certificate(db, over_kafka, authority):
    client = authority.issue("cdc")
    properties = {"ssl.certificate.location": str(client.certificate), "ssl.key.location": str(client.key)}
    use_every_command(db, over_kafka("TLS", properties))


@pytest.mark.slow
def test_kafka_with_sasl_plain_at_least_once(db, over_kafka):
    sidecar = over_kafka("SASL", sasl("PLAIN"))
    sidecar.configure({"kafka": {"delivery": "at-least-once"}})
    assert_publishes(db, sidecar)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("listener", "properties", "reason"),
    [
        ("SASL", sasl("PLAIN") | {"ssl.ca.location": None}, "certificate verify failed"),
        ("MISNAMED", {}, "certificate verify failed"),
        ("SASL", sasl("PLAIN", f"{WORD}-wrong"), "authentication"),
        ("SASL", sasl("PLAIN"), "authoriz"),
    ],
    ids=["unknown authority", "wrong name", "wrong password", "no ACLs"],
)
def test_kafka_is_refused_with_the_reason(over_kafka, listener, properties, reason):
    assert_refused(over_kafka(listener, properties, acls=False), reason)


@pytest.mark.slow
def test_scram_works_with_a_newer_librdkafka_and_check_says_when_one_is_needed(db, over_kafka, monkeypatch):
    sidecar = over_kafka("SASL", sasl("SCRAM-SHA-512"))
    if tuple(map(int, output_of(["pkg-config", "--modversion", "rdkafka"]).split("."))) < (2, 6, 1):
        assert_refused(sidecar, r"2\.6\.1")

    prefix = prefix_of("librdkafka")
    build = ROOT / "build" / prefix.name
    flags = [f"BUILD={build}", "CFLAGS=-O0", f"LDFLAGS=-Wl,--disable-new-dtags,-rpath,{prefix}/lib"]
    make("sidecar", *flags, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    assert f"{prefix}/lib/librdkafka.so" in output_of(["ldd", build / "cdcproto"])
    monkeypatch.setenv("CDCPROTO_TEST_BINARY", str(build / "cdcproto"))
    assert_publishes(db, sidecar)
