"""The measures. Each takes the `Bench`, runs its contenders in turn, and adds figures to the results."""
