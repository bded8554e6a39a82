"""The mathematics: compiled online learners, with no I/O, clock or config files."""
