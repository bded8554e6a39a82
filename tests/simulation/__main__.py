"""The long run: `python -m tests.simulation --seeds 10000`."""

import argparse
import logging
import sys
import time
from collections import Counter

from tests.simulation.seeds import simulate

parser = argparse.ArgumentParser(prog="python -m tests.simulation", description="Run the seeded fault simulation.")
parser.add_argument("--seeds", type=int, default=10_000, help="how many to run")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--verbose", action="store_true", help="show the service's log, and a failure's traceback")
options = parser.parse_args()
logging.basicConfig(level=logging.INFO if options.verbose else logging.CRITICAL)

struck, failures = Counter(), 0
for done, seed in enumerate(range(options.first, options.first + options.seeds), 1):
    try:
        struck += simulate(seed)
    except AssertionError as error:
        if options.verbose:
            raise
        failures += 1
        print(error, flush=True)
    if done % 1000 == 0 or done == options.seeds:
        print(f"{done} seeds, {failures} failed, {time.process_time():.0f} s of CPU", flush=True)
print(", ".join(f"{fault} {count}" for fault, count in sorted(struck.items())))
sys.exit(bool(failures))
