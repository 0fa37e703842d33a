"""One process's settings, fitted to the classes, slice names and definition that a store holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from streameval import codes
from streameval.alarms.callbacks import AlarmChange
from streameval.alarms.falls import Transition
from streameval.counts.state import MonitorState
from streameval.event import MISSING_VALUE, OTHER_VALUE, SliceKey
from streameval.metrics.task import Task
from streameval.settings import Settings
from streameval.stores.profiles import DEFINITION, Profile
from streameval.stores.schema import Schema
from streameval.stores.service import Service


class Terms:
    """What a process records and reads by. Classes are at their stored positions. Immutable.

    `implied` stands for the service of a monitor that has none. A guest, such as `Monitor.open`,
    goes by the service's arguments, and one that only reads has no `settings`.
    """

    def __init__(
        self,
        settings: Settings | None,
        schema: Schema,
        service: Service | None = None,
        implied: Profile | None = None,
        *,
        is_guest: bool = False,
    ) -> None:
        self.settings, self.schema, self.service, self.is_guest = (
            settings,
            schema,
            service,
            is_guest,
        )
        self.by = tuple(schema.slice_names)
        stored = service.profile if service else implied or Profile()
        self.own = stored
        """The arguments that this process was given."""
        self.places: Sequence[int] = range(len(schema.classes))
        """The position of each of its classes. One that it has yet to add lies past the end."""
        classes, names = list(schema.values), list(schema.names)
        if settings is not None:
            own = Schema.of(settings)
            positions = {
                each: at for at, each in enumerate(dict.fromkeys(schema.classes + own.classes))
            }
            self.places = [positions[each] for each in own.classes]
            self.own = Profile.of(settings, self.places)
            for place, value, name in zip(self.places, settings.classes, own.names, strict=True):
                if place < len(classes):
                    classes[place], names[place] = value, name
        self.profile = self.own
        """The arguments that are in force here."""
        if service is not None:
            self.profile = stored if is_guest else self.own.under(stored)
        if isinstance(costs := self.profile.costs, Mapping):
            costs = {cell: cost for cell, cost in costs.items() if max(cell) < len(classes)}
            self.profile = replace(self.profile, costs=costs)
        is_sampled = self.profile.feedback is not None and self.profile.feedback.kind == "sampled"
        self.review = (stored.review or self.own.review) if is_sampled else None
        """The service's or else this process's, if the definition allows a draw."""
        self.alarms = self.profile.alarms or stored.alarms
        """A process that names none reads the service's."""
        names = names if len(set(names)) == len(names) else list(schema.names)
        positive = None if schema.positive == codes.NONE else schema.positive
        self.task = Task(tuple(classes), tuple(names), positive, costs, self.own.threshold)
        self.has_stored_classes = list(self.places) == list(range(len(classes)))
        self.has_stored_names = settings is None or settings.by == self.by

    def difference(self) -> str | None:
        """A sentence on where the definition overrides this process's own arguments."""
        if self.is_guest or self.service is None:
            return None
        schema = (
            self.schema.grown(Schema.of(self.settings), revive=False)
            if self.settings
            else self.schema
        )
        own, stored = self.own.spelt(schema), self.service.profile.spelt(schema)
        if not (names := [name for name in DEFINITION if own[name] != stored[name]]):
            return None
        ours, theirs = (", ".join(f"{n}={each[n]}" for n in names) for each in (own, stored))
        in_force = self.profile.spelt(schema)
        kept = " and ".join(name for name in names if in_force[name] == own[name])
        return (
            f"This process has {ours}, but the monitor's definition has {theirs}. It follows the "
            f"definition{f', except that its predictions keep its own {kept}' if kept else ''}."
        )

    def stored_key(self, values: tuple[str, ...]) -> SliceKey:
        """The slice that takes the predictions with these values for this process's names."""
        own_names = self.settings.by if self.settings else self.by
        return self.schema.slice_key(dict(zip(own_names, values, strict=True)))

    def slice_values(self, state: MonitorState) -> dict[int, tuple[str, ...]]:
        """Each slice's value for every stored name, by its id."""
        with state.lock:
            scopes = list(state.slices.values()) if self.by else []
        return {s.slice_id: self.schema.slice_values(s.slice_id, s.values) for s in scopes}

    def own_values(self, key: int, values: tuple[str, ...]) -> tuple[str, ...]:
        """A slice's values for this process's names, from those for the stored ones."""
        named = dict(zip(self.by, values, strict=True))
        lacking = OTHER_VALUE if key == codes.OTHER else MISSING_VALUE
        return (
            tuple(named.get(name, lacking) for name in self.settings.by)
            if self.settings
            else values
        )

    def own_order(self) -> tuple[list[int], Task]:
        """The positions of this process's classes and then of the others, and the task to match."""
        assert self.settings is not None
        own, stored = self.settings.task(), self.task
        others = sorted(set(range(len(stored.classes))) - set(self.places))
        classes = own.classes + tuple(stored.classes[at] for at in others)
        names = own.names + tuple(stored.names[at] for at in others)
        return [*self.places, *others], replace(own, classes=classes, names=names)

    def change_of(self, name: str, transition: Transition) -> AlarmChange | None:
        """What to tell `on_alarm`. A store holds the alarms of other processes too."""
        episode = transition.episode
        if transition.alarm not in self.profile.alarms:
            return None
        values = self.schema.slice_values(episode.slice_id, episode.slice_values)
        return AlarmChange(
            model=name,
            open=episode.closed is None,
            class_=self.task.classes[episode.class_index],
            slice=dict(zip(self.by, values, strict=False)),
            reference=transition.reference,
            timestamp=episode.opened if episode.closed is None else episode.closed,
            outcomes=transition.outcomes,
            figure=transition.alarm.figure,
            since=episode.since,
        )
