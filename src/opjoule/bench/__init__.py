"""The hardware of a rig: meters, targets, boards and the serial link. `sim/` stands in for it."""
