"""Data whose rows come in blocks that are never in memory together: Dask collections and tall memory maps.

A pass maps a task over each `Block` and adds the results by `combine_partials`. `RowBlocks` runs passes, and
`BlockDesign` implements `Design` with them. Only the modules named `dask_*` import Dask.
"""
