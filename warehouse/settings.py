"""Where state lives and how the nightly runs, read from the environment."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from uncloak.warehouse.errors import UncloakError


@dataclass(frozen=True)
class Settings:
    home: Path
    inbox: Path
    datasets: Path | None
    models: tuple[str, ...]
    cron: str
    zone: ZoneInfo
    device: str
    precision: str

    @classmethod
    def from_env(cls) -> Self:
        data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        home = _path(_get("HOME", f"{data_home}/uncloak"))
        try:
            zone = ZoneInfo(_get("TZ", "UTC"))
        except (ZoneInfoNotFoundError, ValueError) as error:
            raise UncloakError(f"UNCLOAK_TZ={_get('TZ')!r} is not a time zone such as Asia/Ho_Chi_Minh.") from error
        return cls(
            home=home,
            inbox=_path(_get("INBOX", str(home / "inbox"))),
            datasets=_path(_get("DATASETS")) if _get("DATASETS") else None,
            models=tuple(dict.fromkeys(_get("MODELS", "vi-spans,zh-hate,zh-quads").replace(",", " ").split())),
            cron=_get("CRON", "0 2 * * *"),
            zone=zone,
            device=_get("DEVICE", "auto"),
            precision=_get("PRECISION", "auto"),
        )


def _get(name: str, default: str = "") -> str:
    return os.environ.get(f"UNCLOAK_{name}") or default


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()
