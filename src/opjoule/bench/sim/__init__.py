"""Simulated hardware behind the real drivers: a meter's registers, system files, serial lines."""
