"""A study's models as one file that holds no person, and their validation at another site."""
