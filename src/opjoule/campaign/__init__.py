"""Running a campaign on a rig: what to measure, in which order, and which trials are valid."""
