"""What the leader tells the other processes, in the order of a run."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from nestseg.model.description import ModelDescription, Record
from nestseg.planning.plan import Plan


class Opening(Record):
    """Read the data, while the leader does."""

    kind: Literal["opening"] = "opening"
    request: Plan
    device: str | None
    precision: str | None


class Briefing(Record):
    """Prepare to train one network on these cases."""

    kind: Literal["briefing"] = "briefing"
    plan: Plan
    description: ModelDescription
    cases: tuple[str, ...]
    late: tuple[str, ...]
    fingerprint: str
    arithmetic: str


class Start(Record):
    """The trainer's state is attached."""

    kind: Literal["start"] = "start"
    steps: int


class Step(Record):
    kind: Literal["step"] = "step"
    done: float


class Stopped(Record):
    kind: Literal["stopped"] = "stopped"
    signal: int


class Finished(Record):
    kind: Literal["finished"] = "finished"
    plan: Plan
    validation: dict[str, Any]
    test: dict[str, Any] | None


Message = Opening | Briefing | Start | Step | Stopped | Finished
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])
