"""How far an outcome may fall from its forecast."""
