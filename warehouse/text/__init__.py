"""Text tables as people and programs save them: bytes, layout, records, numbers and dates."""
