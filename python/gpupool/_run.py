"""How a job ran."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Share:
    """One device's part in a job."""

    id: str
    name: str
    units: int
    busy_seconds: float


@dataclass(frozen=True)
class Run:
    """How a job ran. Unlike its result, this depends on the devices and on timing."""

    complete: bool
    """Whether the result is the job's answer, and not just the best so far."""
    seconds: float
    units: int
    """Units finished, in this run and earlier ones."""
    resumed_units: int
    devices: list[Share]


def run_from_json(run: dict[str, Any]) -> Run:
    shares = [Share(**{**share, "units": int(share["units"])}) for share in run["devices"]]
    return Run(
        run["complete"], run["seconds"], int(run["units"]), int(run["resumed_units"]), shares
    )
