"""What a check found."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class Finding:
    """`fail` means that an agent could not work, and `warn` that it could work better."""

    status: Status
    summary: str
    fix: str = ""
    data: dict[str, Any] = field(default_factory=dict)
