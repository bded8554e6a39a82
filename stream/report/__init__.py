"""`replay --report`: what a run shows, as one HTML file."""
