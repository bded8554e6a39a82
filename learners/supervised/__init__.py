"""Learning from the user's own features: encoding, history, late labels and scores."""
