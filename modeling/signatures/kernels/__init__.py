"""The compiled inner loops. They allocate nothing, release the GIL and are cached on disk."""
