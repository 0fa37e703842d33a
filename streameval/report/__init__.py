"""The report: one renderer for a replay, `Monitor.report`, `streameval status` and /status."""
