"""Features with no outcome, stored as a snapshot for each date."""
