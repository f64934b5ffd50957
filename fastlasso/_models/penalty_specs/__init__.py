"""From the options of `lasso`, `lasso_path` and `lasso_cv` to a Penalty and its default solver."""
