"""What an operator can do to stored state: the logic of `driftline state`."""
