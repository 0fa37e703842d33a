"""Which reader a monitor needs."""

from streameval.backends.backend import Backend
from streameval.metrics.task import Task
from streameval.reading.reader import Reader
from streameval.stores.profiles import Profile, Schema


def new_reader(
    name: str, task: Task, by: tuple[str, ...], profile: Profile, backend: Backend
) -> Reader:
    if profile.feedback is None:
        return Reader(name, task, by, profile, backend)
    from streameval.reading.projected import ProjectedReader  # few monitors need all this

    return ProjectedReader(name, task, by, profile, backend)


def stored_reader(name: str, schema: Schema, backend: Backend) -> Reader:
    """With every window in use, and the costs and alarms that were announced last."""
    profile = Profile.merged(backend.profiles())
    positive = None if schema.positive < 0 else schema.positive
    task = Task(schema.values, schema.names, positive, profile.costs, profile.threshold)
    return new_reader(name, task, schema.by, profile, backend)
