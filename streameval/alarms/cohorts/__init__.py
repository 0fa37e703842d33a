"""The test that an alarm runs under `feedback`, on cohorts in place of single events."""
