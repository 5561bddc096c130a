"""Times the cases, keeps the figures in results.json, and rewrites the table and chart."""

import argparse
import json
from pathlib import Path

from benchmarks.cases import CASES
from benchmarks.measure import measure
from benchmarks.report import write_report

RESULTS = Path(__file__).parent / "results.json"
TOOLS = ["formulastan", "bambi", "brms", "rstanarm"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--tools", nargs="*", choices=TOOLS, default=TOOLS)
parser.add_argument("--cases", nargs="*", choices=[case.name for case in CASES])
parser.add_argument("--minutes", type=int, default=10, help="after which a fit is stopped")
options = parser.parse_args()

for case in CASES:
    if options.cases is not None and case.name not in options.cases:
        continue
    for tool in options.tools:
        can_fit = case.formula_for(tool) is not None
        figures = measure(tool, case, options.minutes) if can_fit else {"stopped": "not applicable"}
        print(case.name, tool, figures, flush=True)
        results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        results.setdefault(case.name, {})[tool] = figures
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")

write_report(json.loads(RESULTS.read_text()))
