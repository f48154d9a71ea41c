"""Who is acting, and what their role allows. Every service takes an `Actor` and checks it here."""

import getpass
from dataclasses import dataclass
from typing import Literal

from turnwise.storage.errors import TurnwiseError


class NotAllowed(TurnwiseError):
    """The person's role does not permit this."""


@dataclass(frozen=True)
class Actor:
    """The person on whose behalf a service is called. Their name signs what they save."""

    name: str
    role: Literal["annotator", "admin"]

    @classmethod
    def local(cls) -> "Actor":
        """Whoever runs this process. They can read the project's files, so they are an admin."""
        try:
            return cls(getpass.getuser(), "admin")
        except (KeyError, OSError):
            # A container may run under a user id that has no name.
            return cls("local", "admin")

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    def require_admin(self) -> None:
        if not self.is_admin:
            raise NotAllowed("Only an admin can do that.")
