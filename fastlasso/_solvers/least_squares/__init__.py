"""Ridge and least squares, which need no working set.

Start with `problem` for the notation, `path_solver` for the interface and `dispatch` for the choice of a solver.
"""
