"""The on-disk cache of all that frozen models compute."""
