# Peers written in R, and the loop that serves them. client.py describes the protocol and the files.
# Each peer takes (task, tol, timer) and returns coefs (a column per model and target), intercepts and perhaps alpha.

create_glmnet_options <- function(task, tol) {
  glmnet::glmnet.control(factory = TRUE)
  glmnet::glmnet.control(fdev = 0, devmax = 1)
  if (!is.na(tol)) glmnet::glmnet.control(thresh = tol, maxit = 1e9)
  weights <- task$weights / sum(task$weights)
  # glmnet divides the Gaussian ridge term by sd(y).
  y_std <- if (task$family == "gaussian") sqrt(sum(weights * (task$y - sum(weights * task$y))^2)) else 1
  total <- task$l1_ratio + (1 - task$l1_ratio) * y_std
  list(lambda = task$alphas * total, alpha = task$l1_ratio / total)
}

glmnet_path <- function(task, tol, timer, type) {
  options <- create_glmnet_options(task, tol)
  fit <- timer(function() {
    glmnet::glmnet(task$X, task$y, task$family, task$weights, alpha = options$alpha, lambda = options$lambda,
                   standardize = FALSE, type.gaussian = type)
  })
  if (task$family != "mgaussian") return(list(coefs = fit$beta, intercepts = fit$a0))
  by_model <- order(rep(seq_along(fit$lambda), length(fit$beta)))
  list(coefs = do.call(cbind, fit$beta)[, by_model], intercepts = fit$a0)
}

glmnet_naive <- function(task, tol, timer) glmnet_path(task, tol, timer, "naive")

glmnet_covariance <- function(task, tol, timer) glmnet_path(task, tol, timer, "covariance")

glmnet_cv <- function(task, tol, timer) {
  options <- create_glmnet_options(task, tol)
  fit <- timer(function() {
    glmnet::cv.glmnet(task$X, task$y, task$weights, lambda = options$lambda, foldid = task$folds + 1, standardize = FALSE)
  })
  best <- coef(fit, s = "lambda.min")
  list(coefs = best[-1, , drop = FALSE], intercepts = best[1], alpha = fit$lambda.min)
}

r_stagewise <- function(task, tol, timer) {
  loadNamespace("lars")
  fit <- timer(function() {
    lars::lars(task$X, task$y, "forward.stagewise", normalize = FALSE, max.steps = task$steps,
               use.Gram = nrow(task$X) > ncol(task$X))
  })
  list(coefs = t(fit$beta), intercepts = fit$mu - fit$beta %*% fit$meanx)
}

r_leaps <- function(task, tol, timer) {
  loadNamespace("leaps")
  X <- task$X
  colnames(X) <- seq_len(ncol(X))
  fit <- timer(function() leaps::regsubsets(X, task$y, nvmax = task$steps, method = "forward", really.big = TRUE))
  coefs <- matrix(0, ncol(X), task$steps + 1)
  for (step in seq_len(task$steps)) {
    slopes <- coef(fit, step)[-1]
    coefs[as.integer(names(slopes)), step + 1] <- slopes
  }
  list(coefs = coefs, intercepts = mean(task$y) - colMeans(X) %*% coefs)
}

read_task <- function(directory) {
  files <- list.files(file.path(directory, "task"), full.names = TRUE)
  task <- setNames(lapply(files, function(file) readBin(file, "double", file.size(file) / 8)), basename(files))
  task$family <- readLines(file.path(directory, "family"))
  task$X <- if (is.null(task$indptr)) {
    matrix(task$values, task$shape[1])
  } else {
    Matrix::sparseMatrix(i = task$indices, p = task$indptr, x = task$values, dims = task$shape, index1 = FALSE)
  }
  task$values <- NULL
  if (task$family == "mgaussian") task$y <- matrix(task$y, task$shape[1])
  task
}

write_solution <- function(directory, solution) {
  entries <- Matrix::mat2triplet(Matrix::drop0(solution$coefs))
  parts <- list(models = entries$j - 1, columns = entries$i - 1, values = entries$x,
                intercepts = solution$intercepts, alpha = solution$alpha)
  for (name in names(parts)) writeBin(as.double(parts[[name]]), file.path(directory, name))
}

send_reply <- function(status, detail = "") {
  cat("\n@", status, " ", gsub("\\s+", " ", detail), "\n", sep = "")
  flush(stdout())
}

create_timer <- function(repeat_seconds) {
  now <- function() as.double(Sys.time())
  function(fit) {
    send_reply("started")
    best <- Inf
    deadline <- now() + repeat_seconds
    while (best == Inf || now() < deadline) {
      start <- now()
      result <- fit()
      best <- min(best, now() - start)
    }
    send_reply("seconds", best)
    result
  }
}

input <- file("stdin", "r")
directory <- ""
while (length(line <- readLines(input, 1))) {
  request <- strsplit(line, "\t")[[1]]
  tryCatch({
    if (request[1] != directory) task <- read_task(request[1])
    directory <- request[1]
    tol <- if (request[3] == "NA") NA else as.double(request[3])
    write_solution(directory, match.fun(request[2])(task, tol, create_timer(as.double(request[4]))))
    send_reply("done")
  }, packageNotFoundError = function(error) send_reply("missing", error$package),
  error = function(error) send_reply("failed", conditionMessage(error)))
}
