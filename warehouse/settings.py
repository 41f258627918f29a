"""Where state lives and how the nightly runs, read from the environment."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from uncloak.warehouse.errors import UncloakError, unknown
from uncloak.warehouse.home import Home

PRODUCTION = "vi-spans,zh-hate,en-hate,zh-quads,reclaim"
_SWITCH = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


@dataclass(frozen=True)
class Settings:
    """The `UNCLOAK_*` variables. docs/operating.md describes each."""

    home: Home
    inbox: Path
    datasets: Path | None
    models: tuple[str, ...]
    cron: str
    zone: ZoneInfo
    device: str
    precision: str
    fast_tier: bool
    dask: str | None
    """A scheduler's address, or a number of local workers."""
    budget_minutes: float | None
    rescore_days: float | None
    retain_days: float | None
    alerts: tuple[str, ...] = field(repr=False)
    """The Apprise URLs that alerts go to. They hold passwords."""
    alert_link: str | None

    @classmethod
    def from_env(cls) -> Self:
        """The settings of this process. A home that other users can read is closed to them on the way."""
        data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        home = Home(_path(variable("HOME", f"{data_home}/uncloak")))
        if home.root.is_dir():  # Commands that store nothing do not create it.
            home.make_private()
        try:
            zone = ZoneInfo(variable("TZ", "UTC"))
        except (ZoneInfoNotFoundError, ValueError) as error:
            raise UncloakError(f"UNCLOAK_TZ={variable('TZ')!r} is not a time zone such as Asia/Ho_Chi_Minh.") from error
        return cls(
            home=home,
            inbox=_path(variable("INBOX", str(home.inbox))),
            datasets=_path(variable("DATASETS")) if variable("DATASETS") else None,
            models=tuple(dict.fromkeys(variable("MODELS", PRODUCTION).replace(",", " ").split())),
            cron=variable("CRON", "0 2 * * *"),
            zone=zone,
            device=variable("DEVICE", "auto"),
            precision=variable("PRECISION", "auto"),
            fast_tier=switch("FAST_TIER", default=True),
            dask=variable("DASK") or None,
            budget_minutes=amount("BUDGET_MINUTES"),
            rescore_days=amount("RESCORE_DAYS"),
            retain_days=amount("RETAIN_DAYS"),
            alerts=tuple(dict.fromkeys(variable("ALERTS").split())),
            alert_link=variable("ALERT_LINK") or None,
        )


def variable(name: str, default: str = "") -> str:
    """The value of `UNCLOAK_<name>`. An empty one counts as unset."""
    return os.environ.get(f"UNCLOAK_{name}") or default


def switch(name: str, default: bool) -> bool:
    """A variable that is on or off."""
    if (spelling := variable(name, str(default)).lower()) not in _SWITCH:
        raise unknown(f"value for UNCLOAK_{name}:", spelling, ("on", "off"))
    return _SWITCH[spelling]


def amount(name: str) -> float | None:
    """A variable that is a number, or unset."""
    if (spelling := variable(name)) and not re.fullmatch(r"\d{1,5}(\.\d+)?", spelling):
        raise UncloakError(f"UNCLOAK_{name}={spelling!r} is not a number such as 30 or 0.5.")
    return float(spelling) if spelling else None


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()
