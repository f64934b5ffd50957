"""Fitting one design under many sets of row weights, and selecting a model by the rows that each leaves out."""
