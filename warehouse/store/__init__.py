"""Stage, check, publish: immutable versions and the catalogue over them."""
