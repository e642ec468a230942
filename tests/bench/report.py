"""A suite's results as a Markdown table, as JSON, and as a chart."""

import json
import os
import platform
import re
import statistics
from html import escape
from pathlib import Path

from rig import downloads
from rig.process import output_of

from .backlog import OUTPUT
from .session import Metrics, Options, Results, Suite

# A metric that is not named here gets its own name as its heading.
HEADINGS = {
    "rows": "Rows",
    "rows_per_second": "Rows/s",
    "transactions_per_second": "Transactions/s",
    "p50_ms": "p50, ms",
    "p99_ms": "p99, ms",
    "ratio": "Ratio",
    "seconds": "Launch to end, s",
    "growth": "Time against a tenth of the size",
    "server_us_per_row": "Server CPU, µs/row",
    "client_us_per_row": "Client CPU, µs/row",
    "core_percent": "Client CPU, % of a core",
    "peak_mb": "Peak memory, MB",
    "bytes_per_row": "Bytes/row",
    "megabytes_per_second": "MB/s",
}
Cells = dict[tuple[str, str], Metrics]


def machine() -> dict[str, object]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": processor[1] if processor else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / (1 << 30):.0f} GiB",
        "server": output_of([os.environ.get("PG_CONFIG", "pg_config"), "--version"]).strip(),
        "compiler": output_of([*os.environ.get("CC", "cc").split(), "--version"]).splitlines()[0],
        "Kafka": downloads.KAFKA_VERSION,
        "librdkafka": output_of(["pkg-config", "--modversion", "rdkafka"]).strip(),
        "Debezium": downloads.DEBEZIUM_VERSION,
        "Java": output_of(["java", "--version"]).splitlines()[0],
    }


def medians(suite: Suite, results: Results) -> Cells:
    cells = {
        cell: {name: statistics.median(run[name] for run in runs if name in run) for name in runs[0]}
        for cell, runs in results.runs.items()
    }
    for (workload, _), metrics in cells.items():
        baseline = cells.get((workload, suite.baseline or ""), {}).get(suite.compared)
        if baseline and suite.compared in metrics:
            metrics["ratio"] = metrics[suite.compared] / baseline
    return cells


def rounded(value: float | None) -> str:
    """Three significant digits, with no exponent."""
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def table(suite: Suite, cells: Cells) -> list[str]:
    present = {name: None for metrics in cells.values() for name in metrics}
    names = [name for name in HEADINGS | present if name in present]
    headings = HEADINGS | {"ratio": f"{HEADINGS.get(suite.compared, suite.compared)} against {suite.baseline}"}
    rows = [["Workload", "Subject", *(headings.get(name, name) for name in names)], ["---"] * 2 + ["--:"] * len(names)]
    rows += [[*cell, *(rounded(metrics.get(name)) for name in names)] for cell, metrics in cells.items()]
    return [f"| {' | '.join(row)} |" for row in rows]


def chart(suite: Suite, cells: Cells) -> str:
    """A bar for each subject, scaled to the longest of its workload."""
    values = {cell: metrics[suite.compared] for cell, metrics in cells.items() if suite.compared in metrics}
    title = f"{suite.title}: {HEADINGS.get(suite.compared, suite.compared).lower()}"
    shapes, y = [f'<text x="12" y="24" font-size="15" font-weight="bold">{escape(title)}</text>'], 30
    for workload in dict.fromkeys(workload for workload, _ in values):
        bars = {subject: value for (name, subject), value in values.items() if name == workload}
        y += 26
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(workload)}</text>')
        for subject, value in bars.items():
            y += 20
            width = 430 * value / max(bars.values())
            ratio = cells[workload, subject].get("ratio")
            label = rounded(value) + (f" ({ratio:.1f}×)" if ratio and subject != suite.baseline else "")
            colour = "#2563eb" if subject == "cdcproto" else "#9ca3af"
            shapes.append(f'<text x="170" y="{y}" text-anchor="end">{escape(subject)}</text>')
            shapes.append(f'<rect x="178" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>')
            shapes.append(f'<text x="{184 + width:.0f}" y="{y}">{label}</text>')
    size = f'width="760" height="{y + 16}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#111827">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def write_report(name: str, suite: Suite, results: Results, options: Options) -> str:
    """Writes NAME.md, NAME.json and NAME.svg, and returns the Markdown."""
    cells, facts = medians(suite, results), machine()
    facts |= {"scale": options.scale, "repeats": options.repeats or suite.repeats}
    if options.settings:
        facts["settings"] = " ".join(options.settings)
    lines = [f"## {suite.title}", "", *table(suite, cells), ""]
    lines += [f"- FAILED {' '.join(cell)}: {why}" for cell, why in results.failures.items()]
    lines += ["Medians. " + "; ".join(f"{fact}: {value}" for fact, value in facts.items()) + ".", ""]
    document = {
        "machine": facts,
        "results": [
            {"workload": cell[0], "subject": cell[1], "median": metrics, "runs": results.runs[cell]}
            for cell, metrics in cells.items()
        ],
        "failures": [{"workload": cell[0], "subject": cell[1], "error": why} for cell, why in results.failures.items()],
    }
    markdown = "\n".join(lines)
    (OUTPUT / f"{name}.md").write_text(markdown)
    (OUTPUT / f"{name}.json").write_text(json.dumps(document, indent=1))
    (OUTPUT / f"{name}.svg").write_text(chart(suite, cells))
    return markdown
