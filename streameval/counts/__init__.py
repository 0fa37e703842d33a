"""A monitor's state: counts for the whole and for each slice, in every window."""
