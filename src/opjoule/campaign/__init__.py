"""Running a campaign on a rig. `measure.run_campaign` is the way in."""
