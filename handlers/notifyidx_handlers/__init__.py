"""The protocol handlers and filters that ship with notifyidx, registered like a third party's."""
