"""Text tables, pandas frames and plots of the results, which call them through `_results/hooks.py`."""
