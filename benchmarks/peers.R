# Seconds for one replicate of a peer, with its training data: Rscript peers.R PEER ROWS CANDIDATES
# Each uses its fastest interface, and none is asked for holdout errors.
arguments <- commandArgs(TRUE)
rows <- as.integer(arguments[2])
candidates <- as.integer(arguments[3])

draw <- function(effect = 1) {
  x <- matrix(rnorm(rows * candidates, sd = 5), rows, dimnames = list(NULL, paste0("x", 1:candidates)))
  slopes <- effect * runif(5, 1, 2) * sample(c(-1, 1), 5, TRUE)
  list(x = x, signal = drop(x[, sample(candidates, 5)] %*% slopes))
}
linear <- function() { d <- draw(); d$y <- d$signal + rnorm(rows, sd = 20); d }
logistic <- function() { d <- draw(0.1); d$y <- rbinom(rows, 1, plogis(d$signal)); d }
table_of <- function(d) data.frame(y = d$y, d$x)
everything <- reformulate(paste0("x", 1:candidates))

with_leaps <- function(method) function() {
  d <- linear()
  # Only as deep as the search usually goes.
  depth <- if (candidates > 2 * rows) rows - 2 else min(10 + candidates %/% 8, candidates, rows - 2)
  leaps::regsubsets(d$x, d$y, method = method, nvmax = depth, really.big = TRUE, warn.dep = FALSE)
}

with_glmnet <- function(alpha, family) function() {
  d <- if (family == "binomial") logistic() else linear()
  glmnet::cv.glmnet(d$x, d$y, family = family, alpha = alpha, nfolds = 5)
}

peers <- list(
  "glmnet-lasso-linear" = with_glmnet(1, "gaussian"),
  "glmnet-lasso-logistic" = with_glmnet(1, "binomial"),
  "glmnet-ridge-linear" = with_glmnet(0, "gaussian"),
  "glmnet-ridge-logistic" = with_glmnet(0, "binomial"),
  "leaps-forward" = with_leaps("forward"),
  "leaps-backward" = with_leaps("backward"),
  "step-forward" = function() {
    d <- table_of(linear())
    step(lm(y ~ 1, d), everything, direction = "forward", trace = 0, k = qchisq(0.95, 1))
  },
  "step-default" = function() step(lm(y ~ ., table_of(linear())), trace = 0),
  "step-logistic" = function() {
    d <- table_of(logistic())
    step(glm(y ~ 1, binomial, d), everything, direction = "both", trace = 0)
  },
  "step-logistic-0.05" = function() {
    d <- table_of(logistic())
    step(glm(y ~ 1, binomial, d), everything, direction = "both", trace = 0, k = qchisq(0.95, 1))
  },
  "pure-noise" = function() {
    x <- matrix(rnorm(rows * candidates), rows)
    y <- rnorm(rows)
    r <- cor(x, y)
    passed <- 2 * pt(-abs(r) * sqrt((rows - 2) / (1 - r^2)), rows - 2) < 0.1
    d <- data.frame(y, x[, passed, drop = FALSE])
    summary(MASS::stepAIC(lm(y ~ ., d), trace = 0))
  }
)

set.seed(1)
once <- function() suppressWarnings(peers[[arguments[1]]]())
sink(nullfile())
first <- system.time(once())[["elapsed"]]
runs <- 0
started <- Sys.time()
while (first < 3 && (runs < 3 || difftime(Sys.time(), started, units = "secs") < 1.5)) {
  once()
  runs <- runs + 1
}
sink()
cat(if (runs) as.numeric(difftime(Sys.time(), started, units = "secs")) / runs else first)
