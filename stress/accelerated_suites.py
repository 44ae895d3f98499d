"""Other libraries' own tests give under `accelerate` what they give without it.

The size thresholds are zero, so that their small arrays reach our kernels. Tests that fail are run
again without the acceleration, and only those that then pass count. A library that does not install
its tests, such as scikit-fem, is named by the path of its checkout's test folder.
"""

import argparse
import os
import sys
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest

import sptensor
from sptensor._core.interceptor import set_thresholds
from sptensor._tuning.accelerate import MIN_ACCELERATED_ENTRIES

SUITES = {
    "sparse": ["scipy.sparse.tests"],
    "linalg": ["scipy.sparse.linalg"],
    "csgraph": ["scipy.sparse.csgraph"],
    "integrate": ["scipy.integrate._ivp", "scipy.integrate.tests.test_bvp"],
    "pyamg": ["pyamg"],
    "sklearn": ["sklearn", "-k", "sparse or csr or csc or coo_"],
}


class Outcomes:
    """A pytest plugin that runs the chosen tests, and records how each ended."""

    def __init__(self, is_chosen):
        self.is_chosen, self.found = is_chosen, {}

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if self.is_chosen(item.nodeid)]

    def pytest_runtest_setup(self, item):
        # This one checks that SciPy's code calls a private function, so SciPy's code must answer.
        is_about_internals = "test_downcast_intp" in item.nodeid
        set_thresholds(MIN_ACCELERATED_ENTRIES if is_about_internals else 0, 1)

    def pytest_runtest_logreport(self, report):
        if self.found.get(report.nodeid, "passed") == "passed":
            self.found[report.nodeid] = report.outcome


def run(arguments, sample, only=None):
    """Run one test in `sample` with the acceleration, or `only` some without it."""
    if only is None:
        acceleration = sptensor.accelerate()
        outcomes = Outcomes(lambda name: zlib.crc32(name.encode()) % sample == 0)
    else:
        outcomes = Outcomes(only.__contains__)
    options = ["-qq", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    options += ["-c", os.devnull]  # Ours would make the warnings of a checkout inside it errors.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        root = f"--rootdir={os.path.dirname(os.path.dirname(pytest.__file__))}"
        if os.path.isabs(arguments[0]):  # A checkout's tests read files by relative paths.
            os.chdir(checkout := os.path.dirname(arguments[0]))
            root = f"--rootdir={checkout}"
        pytest.main([*options, root, "--pyargs", *arguments], [outcomes])
    if only is None:
        rows = [line.split() for line in acceleration.report().splitlines()]
        calls = sum(int(row[1].replace(",", "")) for row in rows if row[-1] == "sptensor")
        print(f"{calls:,} calls ran on our kernels: {dict(Counter(outcomes.found.values()))}")
        assert calls, "nothing was tested"
    return {name for name, outcome in outcomes.found.items() if outcome == "failed"}


def in_new_process(*arguments):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(run, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=SUITES, help=f"{', '.join(SUITES)}, or any package or folder"
    )
    parser.add_argument("--sample", type=int, default=1, help="run one test in this many")
    args = parser.parse_args()
    unexpected = []
    for suite in args.suites:
        arguments = SUITES.get(suite, [suite, *SUITES["sklearn"][1:]])
        if os.sep in suite:
            arguments = [os.path.abspath(suite)]
        failed = in_new_process(arguments, args.sample)
        for name in sorted(failed and failed - in_new_process(arguments, 1, failed)):
            print(f"{name}: fails only under the acceleration")
            unexpected.append(name)
    return bool(unexpected)


if __name__ == "__main__":
    sys.exit(main())
