"""Plays long random lives of a stored monitor against a model. tests/life has the rules."""

import argparse
import logging
import tempfile
import traceback
from collections.abc import Iterator

from benchmarks.harness import Result
from tests.life.life import play
from tests.servers import RedisServer

LIVES = 1000
STEPS = 100


def run(seeds: range = range(LIVES)) -> Iterator[Result]:
    logging.disable(logging.WARNING)  # canaries and jobs rightly say how they differ
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder).start()
        try:
            for seed in seeds:
                server.client.flushall()
                with tempfile.TemporaryDirectory() as own:
                    try:
                        play(server.url if seed // 4 % 2 else f"sqlite:///{own}/store", seed, STEPS)
                    except Exception:
                        failed.append(seed)
                        traceback.print_exc()
        finally:
            server.stop()
    detail = f"of {len(seeds):,}, with {STEPS} steps each; seeds {failed or 'none'}"
    yield Result("lives that went wrong", len(failed), "lives", detail, at_most=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--lives", type=int, default=LIVES)
    arguments = parser.parse_args()
    (result,) = run(range(arguments.first, arguments.first + arguments.lives))
    print(result.row())
    raise SystemExit(result.missed)
