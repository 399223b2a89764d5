"""The ``pyboot-cv`` command."""
