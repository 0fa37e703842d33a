"""Run a prediction log through a monitor.

`files` reads any format as rows, and `cells` says what their values mean. `reading` does both for
one side of a log, `log` joins and orders the result, `playback` drives the monitor, and `findings`
gathers what `output` prints. `monitors` makes or opens a monitor, and `history` loads a log into a
stored one. Only `options` and `errors` import without the `replay` extra.
"""
