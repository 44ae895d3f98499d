"""Eight threads on shared arrays, then processes by fork and by spawn, must all get one answer."""

import multiprocessing
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

from workloads import READING, digest, operations


def answers(names, seed):
    order = random.Random(seed).sample(READING, len(READING))
    return {operation: digest(eval(operation, dict(names))) for operation in order}


def in_a_process(arrays, seed):
    warnings.simplefilter("ignore")
    return answers(
        arrays | {"m": operations.sptensor, "np": operations.np, "fresh": lambda a: a.copy()}, seed
    )


def main():
    warnings.simplefilter("ignore")
    expected = answers(operations.all_operands(50_000), 0)
    # New arrays, so that the threads also race to find their order.
    names = operations.all_operands(50_000)
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as pool:
        results = {"8 threads": list(pool.map(answers, [names] * 8, range(8)))}
    arrays = {key: value for key, value in names.items() if key not in ("m", "np", "fresh")}
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            results[method] = pool.starmap_async(in_a_process, [(arrays, 1), (arrays, 2)]).get(300)
    failed = False
    for way, found in results.items():
        wrong = {key for each in found for key in expected if each[key] != expected[key]}
        print(
            f"{way}: {len(expected) - len(wrong)} of {len(expected)} operations agree",
            *wrong,
            sep="\n  ",
        )
        failed |= bool(wrong)
    return failed


if __name__ == "__main__":
    sys.exit(main())
