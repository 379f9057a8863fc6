"""Named sets of defaults, from gpupool.toml."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Profile:
    """What a profile sets, with times in seconds."""

    devices: str | None = None
    key: str | None = None
    replicas: int | None = None
    sync_interval: float | None = None
    seed: int | None = None
    time_limit: float | None = None
    quiet: bool | None = None


def load(name: str | None, config: str | os.PathLike[str] | None) -> Profile:
    """The profile `name`, or the one in `GPUPOOL_PROFILE`, or else one that sets nothing."""
    name = name or os.environ.get("GPUPOOL_PROFILE")
    if not name:
        if config is not None:
            raise ValueError(f"{config}: name one of its profiles with profile=")
        return Profile()
    fields = json.loads(_native.profile(name, config))
    for key, field in ("sync_interval_ms", "sync_interval"), ("time_limit", "time_limit"):
        time = fields.pop(key)
        fields[field] = time and time["secs"] + time["nanos"] / 1e9
    del fields["log"]
    return Profile(**fields)
