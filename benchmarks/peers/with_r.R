# The R peers. Arrays arrive in row-major order; each task returns a list of arrays to send back.
arguments <- commandArgs(trailingOnly = TRUE)
input <- function(name) {
  shape <- scan(file.path(arguments[2], paste0(name, ".shape")), quiet = TRUE)
  values <- readBin(file.path(arguments[2], paste0(name, ".in")), "double", prod(shape))
  if (length(shape) == 2) matrix(values, shape[1], byrow = TRUE) else values
}
clock <- function(work) system.time(work)[["elapsed"]]

tasks <- list(
  # glmnet's default 100-value path for each node, and the coefficients at its least EBIC.
  glmnet_ebic = function() {
    suppressMessages(library(glmnet))
    x <- input("x")
    binary <- input("binary") > 0
    coef <- matrix(0, ncol(x), ncol(x))
    seconds <- 0
    for (node in seq_len(ncol(x))) {
      rows <- !is.na(x[, node])
      others <- x[rows, -node]
      others[is.na(others)] <- 0
      family <- if (binary) "binomial" else "gaussian"
      start <- proc.time()[["elapsed"]]
      fit <- suppressWarnings(glmnet(others, x[rows, node], family = family, standardize = FALSE))
      seconds <- seconds + proc.time()[["elapsed"]] - start
      misfit <- if (binary) deviance(fit) else sum(rows) * log(deviance(fit))
      coef[node, -node] <- fit$beta[, which.min(misfit + fit$df * (log(sum(rows)) + 0.5 * log(ncol(x) - 1)))]
    }
    list(seconds = seconds, coef = t(coef))
  },
  huge = function() {
    suppressMessages(library(huge))
    x <- input("x")
    seconds <- clock(fit <- huge(x, lambda = input("penalties"), method = "mb", sym = "and", verbose = FALSE))
    list(seconds = seconds, edges = sum(fit$path[[length(fit$path)]]) / 2)
  },
  softimpute = function() {
    suppressMessages(library(softImpute))
    x <- Incomplete(input("rows") + 1, input("columns") + 1, input("values"))
    seconds <- clock(fit <- suppressWarnings(softImpute(x, input("rank"), input("penalty"), thresh = 0, maxit = input("sweeps"))))
    list(seconds = seconds, left = t(fit$u) * fit$d, right = t(fit$v))
  },
  rrpca = function() {
    suppressMessages(library(rsvd))
    y <- input("y")
    seconds <- clock(fit <- rrpca(y, tol = 1e-5, maxiter = 100))
    list(seconds = seconds, low_rank = t(fit$L))
  }
)
outputs <- tasks[[arguments[1]]]()
for (name in names(outputs)) writeBin(as.double(outputs[[name]]), file.path(arguments[2], paste0(name, ".out")))
