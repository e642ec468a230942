"""The Helm chart, against a real API server. With no node to run a pod, its command runs as a plain process."""

import contextlib
import re
import subprocess

import pytest
import yaml

from rig import ROOT, Run, wait_for
from rig.endpoints import Endpoints
from rig.kubernetes import ApiServer, Etcd
from rig.process import unique_name
from rig.sidecar import built_binary, merged
from rig.tools import program

pytestmark = pytest.mark.slow

CHART = ROOT / "sidecar/deploy/helm"
BASE = {
    "image": {"repository": "registry.example.com/cdcproto"},
    "config": {"source": {"url": "postgresql://cdc@db/shop"}, "kafka": {"brokers": "kafka:9092"}},
}
SHARDED = {"shards": 3, "config": {"source": {"url": "odbc:DSN=shop"}}}
EVERYTHING = {
    "replicas": 2,
    "secretName": "shop",
    "serviceAccountName": "cdc",
    "imagePullSecrets": [{"name": "pull"}],
    "env": [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "shop", "key": "word"}}}],
    "envFrom": [{"secretRef": {"name": "shop"}}],
    "volumes": [{"name": "files", "persistentVolumeClaim": {"claimName": "files"}}],
    "volumeMounts": [{"name": "files", "mountPath": "/files"}],
    "podAnnotations": {"team": "data"},
    "podLabels": {"team": "data"},
    "nodeSelector": {"disk": "fast"},
    "tolerations": [{"key": "busy", "operator": "Exists"}],
    "config": {"source": {"password": "${WORD}"}, "registry": {"url": "https://a:${WORD}@registry"}},
}


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, values, kubeconfig=tmp_path / "no-cluster"):
        command = [program("kubernetes-helm", "helm"), *arguments, "--values", "-"]
        env = {"HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)}
        given = yaml.safe_dump(merged(BASE, values))
        done = subprocess.run(command, input=given, capture_output=True, text=True, env=env)
        if done.returncode:
            raise ValueError(done.stdout + done.stderr)
        return done.stdout

    return run


@pytest.fixture
def render(helm):
    def objects(values, release="my-shop"):
        return {item["kind"]: item for item in yaml.safe_load_all(helm("template", release, CHART, values=values))}

    return objects


@pytest.fixture(scope="module")
def cluster():
    with Etcd() as etcd, ApiServer(etcd) as server:
        yield server


@pytest.fixture
def start_pod(tmp_path):
    """Does a kubelet's part: writes the volumes out, and starts the container's command with its variables."""

    def start(objects, secrets, ordinal=0):
        (workload,) = (objects[kind] for kind in ("Deployment", "StatefulSet") if kind in objects)
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        root = tmp_path / unique_name("pod")
        files = {"config": objects["ConfigMap"]["data"], "secrets": secrets, "scratch": {}}
        for mount in container["volumeMounts"]:
            folder = root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True)
            for name, text in files[mount["name"]].items():
                (folder / name).write_text(text.replace("/run/secrets", f"{root}/run/secrets"))
        env = {item["name"]: f"{root}{item['value']}" if "value" in item else str(ordinal) for item in container["env"]}
        pages = Endpoints()
        env |= {"TMPDIR": f"{root}/tmp", "CDCPROTO_HTTP_LISTEN": pages.config["http"]["listen"]}
        run = Run([built_binary(), *container["args"]], root / "output", env)
        cleanup.callback(run.kill)
        for probe in ("livenessProbe", "readinessProbe"):
            run.wait_for(lambda path=container[probe]["httpGet"]["path"]: pages.get(path)[0] == 200, probe)
        return run, pages

    with contextlib.ExitStack() as cleanup:
        yield start


def test_the_chart_passes_lint(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=EVERYTHING)


@pytest.mark.parametrize(
    ("values", "kind", "pods"), [({}, "deployments", 1), (EVERYTHING, "deployments", 2), (SHARDED, "statefulsets", 3)]
)
def test_it_installs_and_its_pods_meet_the_restricted_standard(cluster, helm, render, values, kind, pods):
    namespace = unique_name("n")
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.request("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    helm("install", "shop", CHART, "--namespace", namespace, values=values, kubeconfig=cluster.kubeconfig())
    workload = cluster.request(f"/apis/apps/v1/namespaces/{namespace}/{kind}/shop-cdcproto")
    assert workload["spec"]["replicas"] == pods

    # As rendered, since the server may have dropped a misspelt field from what it stored.
    pod = render(values)[workload["kind"]]["spec"]["template"]
    pod["metadata"]["generateName"] = "shop-"
    cluster.request(f"/api/v1/namespaces/{namespace}/pods", pod)
    pod["spec"]["securityContext"]["runAsNonRoot"] = False
    with pytest.raises(OSError, match="violates PodSecurity"):
        cluster.request(f"/api/v1/namespaces/{namespace}/pods", pod)


def test_the_manuals_values_render(render):
    (example,) = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/deployment.md").read_text())
    assert render(yaml.safe_load(example), "shop")["Deployment"]["metadata"]["name"] == "shop-cdcproto"


def test_the_service_monitor_finds_the_service(render):
    objects = render({"serviceMonitor": {"enabled": True}})
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "cdcproto"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": None}, "image.repository is required"),
        ({"replica": 2}, "replica"),
        ({"config": {"kafka": None}}, "config.kafka.brokers is required"),
        ({"config": {"source": {"password": "hunter2"}}}, "config.source.password holds a secret"),
        ({"config": {"source": {"url": "postgresql://cdc:hunter2@db/shop"}}}, "config.source.url holds a secret"),
        ({"config": {"source": {"url": "odbc:DSN=a;PWD=hunter2"}}}, "config.source.url holds a secret"),
        ({"config": {"kafka": {"properties": {"sasl.password": "hunter2"}}}}, "sasl.password holds a secret"),
        ({"shards": 2}, "needs an ODBC source"),
        (SHARDED | {"replicas": 2}, "needs a PostgreSQL source"),
    ],
)
def test_unsafe_values_are_refused(render, values, message):
    with pytest.raises(ValueError, match=message) as refusal:
        render(values)
    assert "hunter2" not in str(refusal.value)


def test_a_standby_pod_takes_over(db, sidecar, render, start_pod):
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    source = {"url": None, "url_file": "/run/secrets/cdcproto/url"}
    config = merged(sidecar.config, {"kafka": {"max_record_bytes": 4194304}}) | {"source": source}
    objects = render({"replicas": 2, "secretName": "shop", "config": config})
    first, _ = start_pod(objects, {"url": db.url + "\n"})
    second, pages = start_pod(objects, {"url": db.url + "\n"})
    assert pages.in_phase("standby")
    assert first.terminate() == 0
    db.sql("INSERT INTO t VALUES (2)")
    second.wait_for(lambda: pages.in_phase("streaming") and sidecar.fold("t") == db.keyed_rows("t"))
    assert second.terminate() == 0


def test_shards_share_out_the_tables_and_keep_the_topics_names(db, make_sidecar, kafka, render, start_pod):
    tables = [f"t{number}" for number in range(6)]
    for table in tables:
        db.sql(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    url = f"odbc:Driver=PostgreSQL Unicode;Server=127.0.0.1;Port={db.server.port};Database={db.name};UID=postgres"
    sidecar = make_sidecar({"source": {"url": url, "mode": "bulk"}})
    objects = render({"shards": 2, "config": sidecar.config})
    pods = [start_pod(objects, {}, ordinal)[1] for ordinal in range(2)]
    wait_for(lambda: kafka.topics(f"{sidecar.name}.public") == [sidecar.topic(table) for table in tables])
    wait_for(lambda: all(sidecar.raw_records(table) for table in tables))
    shares = [[table["table"] for table in pages.status()["tables"]] for pages in pods]
    assert all(shares) and sorted(shares[0] + shares[1]) == [f"public.{table}" for table in tables]
    assert [pages.status()["name"] for pages in pods] == [f"{sidecar.name}_0", f"{sidecar.name}_1"]


def test_a_cure_and_an_address_reach_the_pod(render):
    objects = render({"args": ["run", "--recover"], "listenAddress": "[::]"})
    assert objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"] == ["run", "--recover"]
    assert yaml.safe_load(objects["ConfigMap"]["data"]["cdcproto.yaml"])["http"]["listen"] == "[::]:9187"
