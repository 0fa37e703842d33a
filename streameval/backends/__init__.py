"""Where a monitor's state lives: in this process, or in a store that processes share."""
