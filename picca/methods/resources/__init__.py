"""The outside resources that some methods need: reading and checking each. `picca resource` makes them."""
