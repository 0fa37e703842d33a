"""How many events are waiting, and until when.

Spark drops old state without a word. These counts, kept in the checkpoint, say what has expired.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as sf

from streameval.spark.tables import Tables

PLAIN_FORMAT = "1"
AMOUNTS_FORMAT = "2"  # its histories may hold amounts, which a plain query would take for events


@dataclass(frozen=True, slots=True)
class Backlog:
    """The backlog after one batch. Every deadline up to the `horizon` has passed."""

    batch: int = -1
    horizon: int = 0
    waiting: Counter[tuple[bool, int]] = field(default_factory=Counter)

    def advance(self, tables: Tables, horizon: int) -> "Backlog":
        """The backlog one batch on. What expires on the way is added to the tables' results."""
        horizon = max(horizon, self.horizon)
        waiting = self.waiting.copy()
        waiting.update(tables.waiting)
        remaining: Counter[tuple[bool, int]] = Counter()
        for (is_label, deadline), events in (+waiting).items():
            if deadline <= horizon:
                tables.results[is_label]["expired"] += events
            else:
                remaining[is_label, deadline] = events
        return Backlog(self.batch + 1, horizon, remaining)


class BacklogFiles:
    """The last two backlogs: Spark repeats no batch but the last, which needs the one before.

    Spark reads and writes them, so they can be wherever a checkpoint can. `layout` is whatever the
    checkpoint's state depends on, and a backlog with another layout is refused.
    """

    def __init__(
        self, spark: SparkSession, checkpoint: str, layout: dict[str, str], has_amounts: bool
    ) -> None:
        self._spark = spark
        self._checkpoint = checkpoint
        self._layout = layout
        self._format = AMOUNTS_FORMAT if has_amounts else PLAIN_FORMAT

    def save(self, backlog: Backlog) -> None:
        waiting = [[*key, events] for key, events in backlog.waiting.items()]
        stored = {"batch": backlog.batch, "horizon": backlog.horizon, "waiting": waiting}
        text = json.dumps({"layout": {"format": self._format, **self._layout}, **stored})
        one_row = self._spark.range(1, numPartitions=1).select(sf.lit(text))
        one_row.write.mode("overwrite").text(self._path(backlog.batch))

    def load(self, batch: int) -> Backlog:
        if batch < 0:
            return Backlog()
        try:
            (row,) = self._spark.read.text(self._path(batch)).collect()
            stored = json.loads(row.value)
        except (AnalysisException, ValueError) as error:
            raise self._refusal(
                f"it has no readable ledger of waiting events in {self._path(batch)}"
            ) from error
        self._check_layout(stored["layout"])
        if stored["batch"] != batch:
            raise self._refusal(f"its backlog is of batch {stored['batch']}, not of batch {batch}")
        waiting = {(is_label, deadline): n for is_label, deadline, n in stored["waiting"]}
        return Backlog(batch, stored["horizon"], Counter(waiting))

    def _check_layout(self, stored: dict[str, str]) -> None:
        if stored["format"] not in (PLAIN_FORMAT, AMOUNTS_FORMAT):
            raise self._refusal(f"its format, {stored['format']}, needs a newer streameval")
        if stored["format"] not in (PLAIN_FORMAT, self._format):
            raise self._refusal(
                "it holds amounts, so the predictions must keep their column 'amount'. "
                "To stop counting amounts, fill that column with nulls"
            )
        for name, value in self._layout.items():
            if (old := stored.get(name)) != value:
                raise self._refusal(f"it was written with {name} {old}, and this query has {value}")

    def _path(self, batch: int) -> str:
        return f"{self._checkpoint.rstrip('/')}/streameval/{batch % 2}"

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"cannot go on from the checkpoint {self._checkpoint}: {cause}")
