"""Run the benchmarks, or the topics named, and print Markdown tables."""

import argparse
import os
import platform
from importlib import import_module, metadata

import streameval

TOPICS = (
    *("recording", "batches", "windows", "scores", "slices"),
    *("alarm", "alarm_traffic", "diagnosis", "feedback", "reports", "review", "comparing"),
    *("stores", "fleet", "replay", "ingest", "spark", "release"),
)
PEERS = ("numpy", "river", "prometheus-client", "scikit-learn", "pandas", "redis", "pyspark")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"no topic {', '.join(sorted(unknown))}; choose from {', '.join(TOPICS)}")
    build = "compiled" if streameval.COMPILED else "not compiled"
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, streameval {build}")
    print(", ".join(f"{peer} {metadata.version(peer)}" for peer in PEERS))
    missed = 0
    for topic in topics:
        print(f"\n## {topic}\n\n| work | result | target | measured |\n|---|---|---|---|")
        for result in import_module(f"benchmarks.{topic}").run():
            print(result.row(), flush=True)
            missed += result.missed
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
