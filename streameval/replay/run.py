"""A replay from start to end."""

import tempfile

from streameval.replay.errors import ReplayError
from streameval.replay.findings import Findings, gather
from streameval.replay.log import open_log
from streameval.replay.playback import Playback
from streameval.replay.settings import ReplaySettings


def replay(settings: ReplaySettings) -> Findings:
    try:
        with open_log(settings) as log:
            playback = Playback(log, settings)
            with playback.monitor:
                return gather(log, playback, settings)
    except OSError as error:  # the inputs' own faults are explained where they are read
        raise ReplayError(
            f"cannot keep the rows in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a directory with room for them."
        ) from None
