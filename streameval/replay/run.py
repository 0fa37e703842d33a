"""A replay from start to end."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from streameval.replay.errors import ReplayError
from streameval.replay.findings import Findings, gather
from streameval.replay.history import load_history
from streameval.replay.log import Log
from streameval.replay.monitors import as_stored, open_stored, require_shadow
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.playback import Playback
from streameval.replay.ranking import rank_scores
from streameval.replay.reading import LogFile
from streameval.replay.spool import Spool


def replay(options: ReplayOptions) -> Findings:
    stored = open_stored(options) if options.store else None
    with stored or nullcontext(), Spool() as spool, Spool() as label_spool:
        if stored:
            require_shadow(options, stored)
            options = as_stored(options, stored)
        if options.feedback == "reported" and Role.LABEL_TIME not in options.columns:
            raise ReplayError(
                "feedback that is reported needs --label-time COLUMN, to learn how late labels "
                "come. If every report is in by now, --default-label is enough."
            )
        predictions = LogFile(spool, options)
        labels = LogFile(label_spool, options, labels_only=True) if options.labels else None
        log = Log(predictions, labels, options)
        playback = Playback(log, options)
        with playback.monitor, ThreadPoolExecutor(1) as aside:
            # Playback holds the GIL and one core. These two need neither.
            duplicates = aside.submit(lambda: int(log.repeats.sum()))
            ranking = aside.submit(rank_scores, log)
            playback.play()
            findings = gather(log, playback, options, duplicates.result(), ranking.result())
        if options.store:
            load_history(log, options, playback.window, stored)
            origin = "whose settings the replay took" if stored else "which the flags have made"
            findings.notes.append(f"The log is now in the monitor {options.model!r}, {origin}.")
        return findings
