"""The calls that record: one event at a time, or a batch."""
