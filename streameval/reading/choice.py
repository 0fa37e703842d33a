"""Which reader a monitor needs."""

from streameval.backends.backend import Backend
from streameval.metrics.task import Task
from streameval.reading.reader import Reader
from streameval.stores.profiles import Profile


def new_reader(
    name: str, task: Task, by: tuple[str, ...], profile: Profile, backend: Backend
) -> Reader:
    if profile.feedback is None:
        return Reader(name, task, by, profile, backend)
    from streameval.reading.projected import ProjectedReader  # few monitors need all this

    return ProjectedReader(name, task, by, profile, backend)
