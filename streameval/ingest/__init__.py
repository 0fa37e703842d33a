"""Record the events of other programs as they come.

`pipe` and `kafka` bring text, `tables` finds its columns and `events` reads their cells, both as
replay does. `destination` is the stored monitor.
"""
