"""A replay from start to end."""

from concurrent.futures import ThreadPoolExecutor

from streameval.replay.findings import Findings, gather
from streameval.replay.log import Log
from streameval.replay.playback import Playback
from streameval.replay.ranking import rank_scores
from streameval.replay.reading import LogFile
from streameval.replay.settings import ReplaySettings
from streameval.replay.spool import Spool


def replay(settings: ReplaySettings) -> Findings:
    with Spool() as spool, Spool() as label_spool, ThreadPoolExecutor(1) as aside:
        predictions = LogFile(spool, settings)
        labels = LogFile(label_spool, settings, labels_only=True) if settings.labels else None
        log = Log(predictions, labels, settings)
        playback = Playback(log, settings)
        # Playback holds the GIL and one core. These two need neither.
        duplicates = aside.submit(lambda: int(log.repeats.sum()))
        ranking = aside.submit(rank_scores, log)
        with playback.monitor:
            playback.play()
            return gather(log, playback, settings, duplicates.result(), ranking.result())
