"""Usage, help, and configuration as it reaches the program. No server is needed."""

import json
import re
import socket
import subprocess

import pytest

from rig import ROOT
from rig.process import HOST, clean_environment
from rig.sidecar import built_binary

COMMANDS = ["run", "check", "schema", "tail", "verify", "resync", "status", "drop"]


def cdcproto(*arguments, expect=0, env=None):
    done = subprocess.run(
        [built_binary(), *arguments], capture_output=True, text=True, env=clean_environment() | (env or {}), timeout=60
    )
    assert done.returncode == expect, done.stderr
    return done


def test_help_describes_every_command():
    overview = cdcproto("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        page = cdcproto(command, "--help").stdout
        assert page.startswith(f"Usage: cdcproto {command} ") and "--config FILE" in page
        assert ("--until-caught-up" in page) == (command == "run")
    assert cdcproto("help", "drop").stdout == page


def test_the_version_is_the_same_everywhere():
    (version,) = re.findall(r"^cdcproto (\d+\.\d+\.\d+)$", cdcproto("--version").stdout)
    assert f"appVersion: {version}\n" in (ROOT / "sidecar/deploy/helm/Chart.yaml").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no command was given"),
        (["verfy"], "The nearest is `verify`"),
        (["help", "nothing"], 'no help on "nothing"'),
        (["run", "--password=hunter2"], "unknown flag --password\n"),
        (["run", "-x"], "unknown flag -x"),
        (["run", "--source"], "--source needs a value"),
        (["run", "--recover=no"], "--recover takes no value"),
        (["run", "--repair"], "--repair is a flag of `verify`, not of `run`"),
        (["run", "--set", "source.password", "hunter2"], "--set needs KEY=VALUE"),
        (["run", "--set", "source.pasword=hunter2"], "nearest known key is source.password"),
        (["run", "postgresql://cdc:hunter2@db/shop"], "too many arguments"),
        (["postgresql://cdc:hunter2@db/shop"], "unknown command"),
        (["schema"], "Usage: cdcproto schema [FLAGS] TABLE"),
        (["tail", "a", "--", "-b"], "too many arguments"),
        (["check", "shop.yaml"], "goes after -c"),
        (["resync"], "too few arguments"),
        (["--name", "My-Shop", "status"], "lower-case letters"),
        (["run", "-c", "/no/such/file"], "could not open /no/such/file: No such file"),
        (["run", "-c", "/"], "could not read /: Is a directory"),
        (["run", "-c", "/dev/zero"], "over the limit of 4 MiB"),
        (["run", "-c", "a", "-c", "b"], "only one configuration file"),
        (["run", "--set", "http.listen=9187"], "not an address and a port"),
        (["run", "--set", f"http.listen={HOST}:70000"], "not an address and a port"),
    ],
)
def test_bad_usage_is_explained(arguments, message):
    done = cdcproto(*arguments, expect=2)
    assert message in done.stderr
    assert "hunter2" not in done.stderr and not done.stdout


def test_the_file_can_be_named_by_a_variable(tmp_path):
    file = tmp_path / "shop.yaml"
    file.write_text("name: shop\n\nkafka:\n  broker: kafka:9092\n")
    log = cdcproto("status", expect=2, env={"CDCPROTO_CONFIG": str(file)}).stderr
    assert f'{file}:4: unknown key "kafka.broker"' in log


def test_a_port_in_use_is_reported_in_the_json_log():
    with socket.create_server((HOST, 0)) as taken:
        listen = f"http.listen={HOST}:{taken.getsockname()[1]}"
        event = json.loads(cdcproto("run", "--set", listen, "--set", "log.format=json", expect=1).stderr)
    assert event["level"] == "error" and "Address already in use" in event["message"]
    assert set(event) == {"time", "level", "message", "hint"}


def test_no_text_can_forge_or_break_a_log_event():
    listen = b"http.listen=a\n2030-01-01T00:00:00.000Z info: \x1b[2J\xff"
    command = [built_binary(), "run", "--set", listen, "--set"]
    as_text, as_json = (
        subprocess.run([*command, f"log.format={kind}"], capture_output=True, env=clean_environment()).stderr
        for kind in ("text", "json")
    )
    assert len(re.findall(rb"^\S", as_text, re.MULTILINE)) == 1 and b"\x1b" not in as_text
    assert "a\n2030" in json.loads(as_json)["message"]


def test_the_manuals_configuration_examples_load(tmp_path):
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    blocks = [block for page in pages for block in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    examples = [block for block in blocks if re.match(r"(#.*\n)*(name|source|kafka|registry|defaults|tables):", block)]
    assert len(examples) >= 4
    for example in examples:
        (tmp_path / "example.yaml").write_text(re.sub(r"_file: [\w/.-]+", "_file: /dev/null", example))
        env = dict.fromkeys(re.findall(r"\$\{(\w+)", example), "1")
        # The address is refused just after the file is accepted, and before any server is asked.
        log = cdcproto("run", "-c", tmp_path / "example.yaml", "--set", "http.listen=none", expect=2, env=env).stderr
        assert "not an address and a port" in log, example


def test_the_reference_page_is_current():
    generated = (ROOT / "docs/configuration.md").read_text().partition("from the option tables. -->\n")[2]
    assert generated == cdcproto("help", "markdown").stdout, "An option has changed: run `make docs`."


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        (["re"], ["resync"]),
        (["run", "--un"], ["--until-caught-up"]),
        (["verify", "--re"], ["--registry", "--repair"]),
        (["run", "--set", "kafka.br"], ["kafka.brokers="]),
    ],
)
def test_completion(line, offers):
    script = """source "$0"; compopt() { :; }; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _cdcproto "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    command = ["bash", "-c", script, ROOT / "sidecar/deploy/completion.sh", built_binary(), *line]
    assert subprocess.check_output(command, text=True).split() == offers
