"""The parts of clients.py. A module with `measure` is a section, and the others serve those."""
