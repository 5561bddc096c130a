"""Calibrates the cases, keeps the figures in results.json, and rewrites the manual's table."""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.pages import rewrite
from calibration.cases import CASES, SECTIONS
from calibration.judge import LEVEL, judged
from calibration.simulate import simulate

RESULTS = Path(__file__).parent / "results.json"
SIMULATIONS = 200
INTERVALS = ["50% seen", "95% seen", "50% unseen", "95% unseen"]


def table(results: dict[str, Any]) -> str:
    lines = []
    for title, cases in SECTIONS.items():
        lines += [f"### {title}", "", f"| Case | Model | p | {' | '.join(INTERVALS)} | Warned |"]
        lines.append("|---|---|" + "--:|" * 6)
        for name, case in cases.items():
            found, formula = results[name], case.formula.replace("|", r"\|")
            shares = [found["coverage"].get(interval) for interval in INTERVALS]
            texts = [f"{100 * s:.1f}{' +' * found['has_atoms']}" if s else "" for s in shares]
            family = case.family if isinstance(case.family, str) else "".join(case.family.values())
            cells = [name, f"`{formula}`, {family}", f"{found['p']:.2g}", *texts]
            lines.append(f"| {' | '.join(cells)} | {found['warned']} |")
        lines.append("")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=list(CASES), default=list(CASES))
    parser.add_argument("--simulations", type=int, default=SIMULATIONS)
    parser.add_argument("--engine", choices=["cmdstan", "stanli"], default="cmdstan")
    options = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    surprises = []
    with ProcessPoolExecutor() as pool:
        # One of each first, so that the programs compile side by side.
        list(pool.map(partial(simulate, number=0, engine=options.engine), options.cases))
        for name in options.cases:
            start, run = time.perf_counter(), partial(simulate, name, engine=options.engine)
            found = judged(list(pool.map(run, range(options.simulations))))
            print(f"{name} ({time.perf_counter() - start:.0f} s): {found}", flush=True)
            if (found["p"] < LEVEL) != bool(CASES[name].dropped):
                surprises.append(name)
            if options.simulations >= SIMULATIONS:
                results[name] = found | {"engine": options.engine}
                RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    if results.keys() >= CASES.keys():
        rewrite("calibration.md", "results", table(results))
    print(f"Not as expected: {', '.join(surprises)}." if surprises else "All as expected.")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
