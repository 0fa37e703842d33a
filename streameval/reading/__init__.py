"""From a backend's state to snapshots. A reader copies under the lock, and works outside it."""
