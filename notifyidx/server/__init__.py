"""The HTTP front, and the service that it is part of."""
