"""The adapter in docs/adapters.md compiles, and gets the whole pipeline."""

import re

from rig import ROOT
from rig.process import output_of
from rig.sidecar import built_binary

# Under the file adapter's name it takes that one's place in the list of adapters.
RULE = """
example:
\t$(CC) $(SIDECAR_CPPFLAGS) $(SIDECAR_CFLAGS) $(CFLAGS) -Werror -Dcdc_squares_source=cdc_file_source $(OUT)/squares.c \
  $(BUILD)/sidecar/cli/main.o $(BUILD)/libsidecar.a $(SIDECAR_LIBS) -o $(OUT)/cdcproto
"""


def build_example(folder):
    (source,) = re.findall(r"^```c\n(.*?)^```", (ROOT / "docs" / "adapters.md").read_text(), re.DOTALL | re.MULTILINE)
    (folder / "squares.c").write_text(source)
    (folder / "example.mk").write_text(RULE)
    sanitize = ["SANITIZE=1"] if b"__asan_init" in built_binary().read_bytes() else []
    variables = [f"BUILD={built_binary().parent}", f"OUT={folder}", *sanitize]
    output_of(["make", "-C", ROOT, "-f", "Makefile", "-f", folder / "example.mk", "example", *variables])
    return folder / "cdcproto"


def test_the_example_streams_resumes_and_verifies(tmp_path, monkeypatch, make_sidecar, kafka):
    monkeypatch.setenv("CDCPROTO_TEST_BINARY", str(build_example(tmp_path)))
    sidecar = make_sidecar({"source": {"url": "squares:1500"}})
    sidecar.catch_up()
    sidecar.configure({"source": {"url": "squares:2500"}})
    sidecar.catch_up()

    records = sidecar.decoder.read(kafka, f"{sidecar.name}.squares")
    assert sorted((r.key["n"], r.after["square"]) for r in records) == [(n, n * n) for n in range(1, 2501)]
    assert "equal, 2500 rows" in sidecar.command("verify").stdout
