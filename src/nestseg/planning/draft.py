"""A plan in the making."""

from typing import Any

from nestseg.planning.plan import Plan


class Draft:
    """The user's choices, to which the planner adds its own. The first choice of a field stands."""

    def __init__(self, request: Plan) -> None:
        self.fields = {name: getattr(request, name) for name in request.model_fields_set - {"reasons"}}
        self.reasons = dict(request.reasons)

    def choose(self, reason: str, **fields: Any) -> Plan:
        for name, value in fields.items():
            if name not in self:
                self.fields[name], self.reasons[name] = value, reason
        return self.plan

    def overrule(self, reason: str, **fields: Any) -> None:
        self.fields |= fields
        self.reasons |= dict.fromkeys(fields, reason)

    def __contains__(self, name: str) -> bool:
        return name in self.reasons

    @property
    def plan(self) -> Plan:
        return Plan.model_validate(self.fields | {"reasons": self.reasons})
