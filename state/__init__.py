"""Tables of rows, the checkpoint format, and the stores that keep checkpoints."""
