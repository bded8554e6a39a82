"""Records to columns. `events`, `times` and `ids` serve every event shape; `ticks` is one shape."""
