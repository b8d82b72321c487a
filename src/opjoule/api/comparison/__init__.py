"""The parts of `opjoule.compare`: its rows, the CI gate, the choice, and how they are shown."""
