"""Measures notifyidx beside Recoll and Omega, each driven as its users drive it."""


class BenchmarkError(Exception):
    """A measurement could not be taken, or what was measured gave a wrong answer."""
