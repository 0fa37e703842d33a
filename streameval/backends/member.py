"""One process's part in a stored monitor: what it was given, and what it has done so far."""

from collections.abc import Sequence

from streameval.backends.terms import Terms
from streameval.settings import Settings
from streameval.stores.profiles import Profile
from streameval.stores.schema import Schema
from streameval.stores.service import Service, implied_by


class Member:
    """It outlasts connections and forks. A guest creates, announces and takes over nothing."""

    def __init__(
        self, name: str, schema: Schema, settings: Settings | None, *, is_guest: bool
    ) -> None:
        self.name, self.schema, self.settings, self.is_guest = name, schema, settings, is_guest
        self.joined = ""  # the history of the monitor that it was last admitted to
        self.has_announced = self.has_recorded = False
        self._inputs: tuple[Schema, Service | None, Profile | None] = schema, None, Profile()
        self.terms = Terms(settings, schema, is_guest=is_guest)
        """The latest."""
        self.may_take_over = not is_guest and self.terms.own != Profile()

    def founding(self, now: float) -> tuple[str | None, str]:
        """The schema and the service with which to make the monitor, if the store lacks it.

        A store that was emptied gets back those that it had, whichever process notices first.
        """
        if self.is_guest:
            return None, ""
        schema = self.terms.schema
        service = self.terms.service or Service.after(None, self.terms.own, schema, now)
        return schema.to_json(schema.version_needed), service.to_json()

    def join(self, history: str, schema: Schema) -> None:
        """Refuse a monitor that does not fit. One that did can only have grown since."""
        if history != self.joined:
            if self.settings is not None:
                self.schema.require(schema, self.name)
            self.joined, self.has_recorded = history, False

    def grown(self, schema: Schema) -> Schema:
        """The stored schema as it must be for this process to record."""
        return schema.grown(self.schema, revive=not (self.has_recorded or self.is_guest))

    def terms_for(
        self, schema: Schema, service: Service | None, announced: Sequence[Profile]
    ) -> Terms:
        """The same object for as long as nothing has changed."""
        inputs = schema, service, None if service else implied_by(announced)
        if inputs != self._inputs:
            self.terms = Terms(self.settings, *inputs, is_guest=self.is_guest)
        self._inputs = inputs
        return self.terms
