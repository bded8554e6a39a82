"""Other shapes of message to ours: `rules` are checked, `compiler` makes a function of them, `decoder` runs it."""
