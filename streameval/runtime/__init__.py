"""What the rest needs from the process: the lock, the clock, arrays, a thread and hooks."""
