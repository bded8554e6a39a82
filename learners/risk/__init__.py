"""Risk for a whole universe, on bars that are aligned across symbols."""
