"""What to train and how. Importing this module does not import TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, PositiveFloat

from opjoule.common.settings import Settings

Count = Annotated[int, Field(gt=0, strict=True)]


class TrainSettings(Settings):
    epochs: Count
    batch_size: Count = 64
    learning_rate: PositiveFloat = 3e-3  # Adam's first step, which decays on a cosine to zero


@dataclass(frozen=True)
class FamilyCode:
    """The text of a family's file and its helpers, so that what runs is what was hashed."""

    file: str  # as params.yaml names it
    sources: Mapping[str, bytes] = field(hash=False)  # by relative path, the family's own first
    search: tuple[str, ...] = ()  # the folders among those paths in which imports are looked up
    digest: str = ""  # of their syntax, and of whatever else they import


@dataclass(frozen=True)
class Recipe:
    """All that defines a trained model but its data. It can be sent to another machine."""

    name: str
    task: str
    width: int | None  # for `build(inputs, width, classes)`
    code: FamilyCode
    seed: int
    threads: int
    train: TrainSettings
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)  # or these, by name
