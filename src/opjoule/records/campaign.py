"""A campaign: one folder that holds all that one rig measured, and what it takes to redo the sums.

campaign.json    the manifest: rig, software, schedule, hashes
models.csv       a row per file, with its key and its predictors
operators.csv    a row per operator of each file
suitability.csv  whether each file deployed, and if not, why
trials.csv       the register: a row per trial, in the order that they ran
shams.csv        the same for trials with no inference
traces/          a metered trial's samples
top-ups/         in a stage's copy, the later campaigns that add to this one
"""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field

from opjoule.common.errors import OpjouleError
from opjoule.common.settings import Settings
from opjoule.records.freeze import Pair, artifact_name
from opjoule.records.migrate import (
    FORMAT_VERSION,
    read_campaign_manifest,
    timed_easiest_example,
    without_easiest_examples,
)
from opjoule.records.tables import GROWING, Table, read_table
from opjoule.records.traces import is_whole_trace, read_trace
from opjoule.records.untrusted import PlainName, is_plain_name, refuse_links

logger = logging.getLogger(__name__)

MANIFEST = "campaign.json"
TOP_UPS = "top-ups"
SHAM = "sham"  # in a schedule, where every file's name has a dot
LAYER = "layer"  # the role of a layer that is measured alone, and of an empty call beside it
NEVER_LOADED = "never_loaded"  # a suitability reason that, unlike the rest, may be the rig's fault


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _a_time(text: str) -> str:
    if not 1 < _moment(text).year < 9999:  # at either end, sums with it overflow
        raise ValueError(f"{text} is no possible time")
    return text


Time = Annotated[str, AfterValidator(_a_time)]


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    id: PlainName
    rig: PlainName
    rig_settings: dict[str, Any]
    departures: dict[str, Any]  # the settings that differ from the rig's preset
    # With the rig's name, all that makes it this rig and no other.
    identity: dict[str, str | bool | int | float] = Field(default_factory=dict)
    simulated: bool
    # What a simulator's costs followed. Campaigns that differ in this are never pooled.
    planted_by: Literal["file", "name"] = Field(default="file", exclude=True)
    metered: bool
    # What `latency_s` is: a window's mean, or the steady estimate. The two are never pooled.
    latency_method: Literal["mean", "steady"] = "mean"
    boundary: str | None  # what the meter's energy includes
    machine: str  # different machines are different rigs
    hardware: dict[str, str]
    software: dict[str, str]
    resumed_by: list[str] = Field(default_factory=list)  # later versions of opjoule
    git_commit: str | None = None  # of its study when it began, ending in -dirty if edited
    seed: int
    order_seed: int | None = None  # of the schedule
    schedule: list[list[str]]  # for each repetition, "<model>.<precision>" or SHAM in order
    started_utc: Time
    # Its start, or just after the latest campaign beside it if the clock had been set back.
    order_utc: Time | None = None
    finished_utc: Time | None = None
    plan_sha256: str  # of all that must be the same for a run to continue this campaign
    files: dict[str, str] = Field(default_factory=dict)  # a hash of each one with its inputs
    freeze_id: PlainName | None  # None for a user's own files
    partial: bool = False  # it holds only part of its freeze, on purpose
    extends: list[PlainName] = Field(default_factory=list)  # the campaigns that it tops up
    bridge: list[str] = Field(default_factory=list)  # measured again only to show drift from those
    pairs: list[Pair]
    analysis: dict[str, Any]
    validity: dict[str, Any]
    waivers: dict[str, str]
    standin: bool


@dataclass(frozen=True)
class Campaign:
    folder: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def finished(self) -> bool:
        return self.manifest.finished_utc is not None

    @property
    def order_key(self) -> tuple[datetime, str]:
        """Sorts campaigns from the oldest, also on a board that has no clock battery."""
        return _moment(self.manifest.order_utc or self.manifest.started_utc), self.id

    @cached_property
    def models(self) -> pd.DataFrame:
        return self._read("models").rows

    @cached_property
    def operators(self) -> pd.DataFrame:
        return self._read("operators").rows

    @cached_property
    def suitability(self) -> pd.DataFrame:
        return self.stored("suitability").rows

    @cached_property
    def shams(self) -> pd.DataFrame:
        return self.stored("shams").rows

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The register. The file gets `below_detection` only once the last sham has run."""
        trials = self.stored("trials").rows[~self.repeated].reset_index(drop=True)
        if timed_easiest_example(self.manifest.latency_method, self.manifest.software):
            trials = without_easiest_examples(trials, self.operators)
        limit_w = self.detection_limit_w
        below = limit_w is not None and trials["net_power_w"] <= limit_w
        return trials.assign(below_detection=below)

    @cached_property
    def repeated(self) -> pd.Series:
        """Marks the stored trials that repeat a valid one, as two commands at once could leave."""
        rows = self.stored("trials").rows
        return rows.duplicated(["repetition", "model", "precision", "status"]) & (
            rows["status"] == "ok"
        )

    @cached_property
    def detection_limit_w(self) -> float | None:
        """Three times the RMS net power of the valid shams, so their bias counts with their noise.

        None with no meter, or before a sham has been valid.
        """
        net_w = self.shams.loc[self.shams["status"] == "ok", "net_power_w"].to_numpy(float)
        return 3 * float(np.sqrt(np.mean(net_w**2))) if len(net_w) else None

    def read_trace(self, name: str) -> pd.DataFrame:
        """The samples that a row's `trace` names, on the clock of that row's window edges."""
        if not is_plain_name(name):
            raise OpjouleError(f"{name!r} names no trace. Take a name from the column `trace`.")
        return read_trace(self.folder / "traces" / name)

    def traces(self) -> pd.DataFrame:
        """Every trial's samples in one table, with the columns that say whose they are."""
        keys = ["model", "precision", "repetition", "status", "trace"]
        trials = self.trials.loc[self.trials["trace"].notna(), keys]
        frames = [
            self.read_trace(row["trace"]).assign(**row)
            for row in trials[~trials["trace"].isin(self.lost_traces)].to_dict("records")
        ]
        if not frames:
            return pd.DataFrame(columns=["time_s", "power_w", *keys])
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def lost_traces(self) -> list[str]:
        named = [*self.trials["trace"].dropna(), *self.shams["trace"].dropna()]
        return [name for name in named if not is_whole_trace(self.folder / "traces" / name)]

    @cached_property
    def damage(self) -> list[str]:
        """What was lost since it was written, in whole sentences. The sound trials still count."""
        notes = [
            f"{self.id}: {name}.csv is cut off, and its torn last row is left out."
            for name in GROWING
            if self.stored(name).torn
        ]
        if repeats := int(self.repeated.sum()):
            notes.append(
                f"{self.id}: rows that repeat an earlier trial are left out ({repeats:,}). If two "
                "commands measured at once, they may have disturbed each other's trials."
            )
        if lost := self.lost_traces:
            notes.append(f"{self.id}: a trace is empty, cut off or missing: {some(lost)}.")
        if self.finished and (absent := self._unrecorded()):
            notes.append(
                f"{self.id} is finished, but its register has fewer rows than its schedule. "
                f"Trials that are missing: {some(absent)}."
            )
        return notes

    def read_whole(self) -> Self:
        """Read every table now, so that one which cannot be read raises here."""
        _ = self.models, self.operators, self.damage
        return self

    def stored(self, name: str) -> Table:
        """One of the tables that grow, as its file has it. A torn row is said when first read."""
        if name not in self._growing:
            self._growing[name] = table = self._read(name)
            if table.torn:
                path = self.folder / f"{name}.csv"
                _say_torn(path, path.stat().st_mtime_ns)
        return self._growing[name]

    @cached_property
    def _growing(self) -> dict[str, Table]:
        return {}

    def _read(self, name: str) -> Table:
        # An unfinished campaign may have been stopped in its first moments.
        return read_table(self.folder / f"{name}.csv", required=self.finished)

    def _unrecorded(self) -> list[str]:
        rows = self.trials[["repetition", "model", "precision"]].to_dict("records")
        rows += self.shams[["repetition"]].to_dict("records")
        recorded = {(row["repetition"], row_name(row)) for row in rows}
        refused = {
            row_name(row) for row in self.suitability.to_dict("records") if not row["deployed"]
        }
        return [
            f"{name} in repetition {repetition}"
            for repetition, names in enumerate(self.manifest.schedule, 1)
            for name in names
            if name not in refused and (repetition, name) not in recorded
        ]


@cache  # once for each state of the file, however often it is opened
def _say_torn(path: Path, _modified_ns: int) -> None:
    logger.warning("%s is cut off. Its torn last row is left out.", path)


def row_name(row: Mapping[str, Any]) -> str:
    """What the schedule calls a table's row."""
    return artifact_name(row["model"], row["precision"]) if "model" in row else SHAM


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def open_campaign(folder: str | os.PathLike[str]) -> Campaign:
    """A campaign of any released format. One that could lead outside its folder is refused."""
    folder = Path(folder)
    path = folder / MANIFEST
    if not os.path.lexists(path) or path.is_dir():
        raise OpjouleError(
            f"{folder} is not a campaign: it has no {MANIFEST}. Name a folder that "
            "`opjoule measure` wrote."
        )
    refuse_links(folder)
    return Campaign(folder, Manifest.parse(read_campaign_manifest(path), str(path)))


def find_campaigns(folder: str | os.PathLike[str]) -> list[Path]:
    """The folder itself and its top-ups if it is a campaign, else those in it at any depth."""
    folder = Path(folder)
    if (folder / MANIFEST).is_file():
        return [folder, *sorted(path.parent for path in folder.glob(f"{TOP_UPS}/[!.]*/{MANIFEST}"))]
    manifests = (path.relative_to(folder) for path in folder.rglob(MANIFEST))
    hidden = "."  # such as a copy that is still being made
    return sorted(
        folder / path.parent
        for path in manifests
        if not any(part.startswith(hidden) for part in path.parts)
    )


def readable_campaigns(folders: Iterable[Path], *, quiet: bool = False) -> list[Campaign]:
    """Those of these campaigns whose manifests open. Their tables are not read."""
    campaigns = []
    for folder in folders:
        try:
            campaigns.append(open_campaign(folder))
        except (OpjouleError, OSError) as error:
            logger.log(logging.DEBUG if quiet else logging.WARNING, "%s", error)
    return campaigns


class Found(NamedTuple):
    campaigns: list[Campaign]  # oldest first, and each once however many copies there are
    unreadable: list[str]  # why each of the others could not be opened


def open_campaigns(folders: Iterable[str | os.PathLike[str]]) -> Found:
    """All campaigns in the folders. A damaged one is named and spares the rest, if there are any.

    Of two copies of one campaign, the one with more trials is kept.
    """
    copies, unreadable = [], []
    for path in dict.fromkeys(path for folder in folders for path in find_campaigns(folder)):
        try:
            copies.append(open_campaign(path).read_whole())
        except OpjouleError as error:
            unreadable.append(str(error))
    if unreadable and not copies:
        raise OpjouleError("\n".join(unreadable))
    for cause in unreadable:
        logger.warning("a campaign is left out. %s", cause)
    fullest: dict[str, Campaign] = {}
    for campaign in sorted(copies, key=lambda each: (-len(each.trials), not each.finished)):
        fullest.setdefault(campaign.id, campaign)
    return Found(sorted(fullest.values(), key=lambda each: each.order_key), unreadable)
