"""Writing a campaign. A row is on the disk before the next trial starts."""

import csv
import io
import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from opjoule import __version__
from opjoule.common.cells import guard
from opjoule.common.files import sha256_file, write_bytes, write_json
from opjoule.common.tables import write_table
from opjoule.records.campaign import MANIFEST, Campaign, Manifest, open_campaign, row_name
from opjoule.records.migrate import FORMAT_VERSION
from opjoule.records.tables import COLUMNS, GROWING
from opjoule.records.traces import Columns, write_trace

logger = logging.getLogger(__name__)

SCRATCH = ".partial-*"  # what a killed write leaves behind


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, manifest.model_dump(mode="json"))


class Register:
    """A campaign that is open for more trials. The caller must be its only writer.

    Opening it takes out what is damaged, so that those trials are measured again.
    """

    def __init__(self, folder: Path, models: pd.DataFrame, operators: pd.DataFrame) -> None:
        self._folder = folder
        for leftover in folder.rglob(SCRATCH):
            leftover.unlink()
        for name, table in {"models": models, "operators": operators}.items():
            write_table(_in_order(table, name), folder / f"{name}.csv")
        campaign = open_campaign(folder)
        tables = _mended(campaign)
        reopened: dict[str, Any] = {"format_version": FORMAT_VERSION, "finished_utc": None}
        then = campaign.manifest
        if __version__ not in (then.software.get("opjoule"), *then.resumed_by):
            reopened["resumed_by"] = [*then.resumed_by, __version__]
        self.manifest = then.model_copy(update=reopened)
        if self.manifest != then:
            write_manifest(folder, self.manifest)
        for name, table in tables.items():
            write_table(table.convert_dtypes(), folder / f"{name}.csv")

        self._columns = {name: list(table) for name, table in tables.items()}
        self.deployed: dict[str, bool] = {
            row_name(row): row["deployed"] for row in tables["suitability"].to_dict("records")
        }
        # For each repetition, its trials' names and whether they were valid, in their real order.
        self.ran: dict[int, list[tuple[str, bool]]] = defaultdict(list)
        self._last_order: dict[int, int] = defaultdict(int)
        rows = tables["trials"].to_dict("records") + tables["shams"].to_dict("records")
        for row in sorted(rows, key=lambda row: row["order"]):
            self._count(row)

    def add_suitability(self, row: Mapping[str, Any]) -> None:
        self._append("suitability", row)
        self.deployed[row_name(row)] = row["deployed"]

    def add_trial(self, row: Mapping[str, Any], trace: Columns | None) -> None:
        """A row without a model is a sham's. The trace goes first, so no row ever lacks its own."""
        row = {**row, "order": self._last_order[row["repetition"]] + 1}
        if trace is not None:
            row["trace"] = f"r{row['repetition']}-{row['order']:03}.npz"
            write_trace(self._folder / "traces" / row["trace"], trace)
        self._append("trials" if "model" in row else "shams", row)
        self._count(row)

    def finish(self) -> None:
        campaign = open_campaign(self._folder)
        if campaign.detection_limit_w is not None:
            trials = campaign.trials.convert_dtypes()
            trials["below_detection"] = trials["below_detection"].where(trials["status"] == "ok")
            write_table(trials, self._folder / "trials.csv")
        now = datetime.now(UTC).isoformat(timespec="seconds")
        write_manifest(self._folder, self.manifest.model_copy(update={"finished_utc": now}))

    def _count(self, row: Mapping[str, Any]) -> None:
        self.ran[row["repetition"]].append((row_name(row), row["status"] == "ok"))
        self._last_order[row["repetition"]] = row["order"]

    def _append(self, table: str, row: Mapping[str, Any]) -> None:
        if unknown := row.keys() - self._columns[table]:
            raise KeyError(f"{table}.csv has no column for {', '.join(sorted(unknown))}")
        line = io.StringIO()
        cells = (row.get(column) for column in self._columns[table])
        csv.writer(line).writerow(guard(cell) if isinstance(cell, str) else cell for cell in cells)
        path = self._folder / f"{table}.csv"
        size_bytes = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(path, size_bytes)  # a full disk takes part of a row
            raise


def _mended(campaign: Campaign) -> dict[str, pd.DataFrame]:
    """The growing tables, with today's columns and their sound rows. A damaged file is kept too."""
    tables = {}
    for name in GROWING:
        (rows, torn), path = campaign.stored(name), campaign.folder / f"{name}.csv"
        sound = rows[~campaign.repeated] if name == "trials" else rows
        if "trace" in sound:
            sound = sound[~sound["trace"].isin(campaign.lost_traces)]
        if torn or len(sound) < len(rows):
            kept = campaign.folder / "damaged" / f"{name}-{sha256_file(path)[:8]}.csv"
            write_bytes(kept, path.read_bytes())
        tables[name] = _in_order(sound, name)
    if campaign.damage:
        logger.warning("%s What was lost is measured again.", " ".join(campaign.damage))
    for name in campaign.lost_traces:
        (campaign.folder / "traces" / name).unlink(missing_ok=True)
    return tables


def _in_order(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Other columns, such as predictors or a user's notes, go before the flag that ends a row."""
    columns = sorted(dict.fromkeys([*COLUMNS[name], *table]), key=lambda key: key == "simulated")
    return table.reindex(columns=columns)
