"""The sections of an expression report."""
