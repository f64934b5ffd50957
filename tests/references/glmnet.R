# Prints glmnet.json, the values that tests/models/test_glmnet.py compares with:
#   Rscript tests/references/glmnet.R > tests/references/glmnet.json
suppressMessages(library(glmnet))

# A formula rather than a random generator, so that Python can build the same data.
n <- 120
X <- outer(1:n, 1:12, function(i, j) j * sin(i^2 * sqrt(j + 0.5)) + cos(i))
y <- 3 * X[, 1] - X[, 2] + 0.4 * X[, 5] + 4 * sin((1:n)^2)
folds <- (0:(n - 1)) %% 7 + 1
grid <- 2 * 0.8^(0:24)
weights <- (0:(n - 1)) %% 4 + 1
offset <- cos(1:n)
labels <- as.numeric(y > 0)
counts <- floor(exp(y / 5))

tight <- list(thresh = 1e-20)
numbers <- function(values) sprintf("[%s]", paste(sprintf("%.10g", as.numeric(values)), collapse = ", "))
validated <- function(y, grid, ...) {
  cv <- cv.glmnet(X, y, lambda = grid, foldid = folds, control = tight, ...)
  parts <- list(cvm = cv$cvm, cvsd = cv$cvsd, chosen = c(cv$lambda.min, cv$lambda.1se), coef = coef(cv, "lambda.1se"))
  sprintf("{\n%s\n  }", paste(sprintf('    "%s": %s', names(parts), sapply(parts, numbers)), collapse = ",\n"))
}
single <- function(y, ..., x = X) numbers(coef(glmnet(x, y, control = tight, ...)))
compute_binomial_errors <- function(measure) {
  numbers(cv.glmnet(X, labels, lambda = grid / 10, foldid = folds, control = tight, family = "binomial",
                    type.measure = measure)$cvm)
}
compute_depth <- function(row_count) {
  lambda <- glmnet(X[1:row_count, ], y[1:row_count])$lambda
  (lambda[2] / lambda[1])^99
}
path <- glmnet(X, y, control = tight)
relaxed <- cv.glmnet(X, y, lambda = grid, foldid = folds, control = tight, relax = TRUE)$relaxed
multitask <- coef(glmnet(X, cbind(y, counts), family = "mgaussian", lambda = 0.5, alpha = 0.3, control = tight))

results <- c(
  version = sprintf('"%s"', packageVersion("glmnet")),
  gaussian = validated(y, grid),
  binomial = validated(labels, grid / 10, family = "binomial"),
  poisson = validated(counts, grid / 2, family = "poisson"),
  elastic_net = single(y, lambda = 0.5, alpha = 0.3),
  binomial_elastic_net = single(labels, lambda = 0.05, alpha = 0.3, family = "binomial"),
  ridge = single(y, lambda = 0.5, alpha = 0),
  factors = single(y, lambda = 0.5, penalty.factor = c(0, 1:10, Inf)),
  exclude = single(y, lambda = 0.5, exclude = 2),
  limits = single(y, lambda = 0.1, lower.limits = -0.5, upper.limits = 2),
  poisson_elastic_net = single(counts, lambda = 0.05, alpha = 0.3, family = "poisson"),
  multitask_elastic_net = numbers(sapply(multitask, as.numeric)),
  weighted_elastic_net = single(y, lambda = 0.5, alpha = 0.3, weights = weights, offset = offset),
  weighted_ridge = single(y, lambda = 0.5, alpha = 0, weights = weights, offset = offset),
  no_intercept = single(y + 5, x = X + 2, lambda = 0.5, intercept = FALSE),
  no_intercept_binomial = single(labels, x = X + 2, lambda = 0.05, intercept = FALSE, family = "binomial"),
  no_intercept_elastic_net = single(y + 5, x = X + 2, lambda = 0.5, alpha = 0.3, intercept = FALSE),
  sapply(c("mse", "mae", "class", "auc"), compute_binomial_errors),
  lambda = numbers(path$lambda),
  df = numbers(path$df),
  dev_ratio = numbers(path$dev.ratio),
  df_with_dfmax_3 = numbers(glmnet(X, y, control = c(tight, dfmax = 3))$df),
  depths = numbers(sapply(11:13, compute_depth)),
  relaxed_min = numbers(c(relaxed$lambda.min, relaxed$gamma.min)),
  relaxed_1se = numbers(c(relaxed$lambda.1se, relaxed$gamma.1se))
)
cat(sprintf("{\n%s\n}\n", paste(sprintf('  "%s": %s', names(results), results), collapse = ",\n")))
