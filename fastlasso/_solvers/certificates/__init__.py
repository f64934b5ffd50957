"""Upper bounds on the excess objective of a model."""
