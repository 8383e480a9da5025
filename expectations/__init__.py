"""Great Expectations suites, and the gate that they guard."""
