"""Query languages, and the one tree that they all parse to."""
