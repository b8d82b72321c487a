"""What others measured and published, the graphs that they ran, and a data file for each board."""

from pathlib import Path

DATA = Path(__file__).parent / "data"
