"""A replay from start to end."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from streameval.replay.errors import ReplayError
from streameval.replay.findings import Findings, gather
from streameval.replay.history import as_stored, load_history, require_shadow, stored_monitor
from streameval.replay.log import Log
from streameval.replay.options import ReplayOptions, Role
from streameval.replay.playback import Playback
from streameval.replay.ranking import rank_scores
from streameval.replay.reading import LogFile
from streameval.replay.spool import Spool


def replay(settings: ReplayOptions) -> Findings:
    with (
        stored_monitor(settings) or nullcontext() as stored,
        Spool() as spool,
        Spool() as label_spool,
    ):
        if stored:
            require_shadow(settings, stored)
            settings = as_stored(settings, stored)
        if settings.feedback == "reported" and Role.LABEL_TIME not in settings.columns:
            raise ReplayError(
                "feedback that is reported needs --label-time COLUMN, to learn how late labels "
                "come. If every report is in by now, --default-label is enough."
            )
        predictions = LogFile(spool, settings)
        labels = LogFile(label_spool, settings, labels_only=True) if settings.labels else None
        log = Log(predictions, labels, settings)
        playback = Playback(log, settings)
        with playback.monitor, ThreadPoolExecutor(1) as aside:
            # Playback holds the GIL and one core. These two need neither.
            duplicates = aside.submit(lambda: int(log.repeats.sum()))
            ranking = aside.submit(rank_scores, log)
            playback.play()
            findings = gather(log, playback, settings, duplicates.result(), ranking.result())
        if settings.store:
            load_history(log, settings, playback.window, stored)
            origin = "whose settings the replay took" if stored else "which the flags have made"
            findings.notes.append(f"The log is now in the monitor {settings.model!r}, {origin}.")
        return findings
