# Makes reference.json: R's exact LOESS on seeded data.  Run as: Rscript make_reference.R
set.seed(20)

numbers <- function(v) paste0("[", paste(sprintf("%.15g", v), collapse = ","), "]")
rows <- function(m) paste0("[", paste(apply(m, 1, numbers), collapse = ","), "]")

one_case <- function(n, p, span, degree, robust = FALSE, weighted = FALSE, normalize = TRUE) {
  x <- round(sweep(matrix(runif(n * p, 0, 3), n), 2, 3^(1:p - 1), "*"), 3)
  y <- round(sin(2 * x[, 1]) + rowSums(x) / 10 + rt(n, 3) / 5, 3)
  w <- if (weighted) round(runif(n, 0.2, 4), 2) else rep(1, n)
  new_x <- round(sweep(matrix(runif(4 * p, -0.2, 3.2), 4), 2, 3^(1:p - 1), "*"), 3)
  data <- data.frame(x, y = y)
  new_data <- setNames(data.frame(new_x), names(data)[1:p])
  fit <- loess(reformulate(names(new_data), "y"), data, weights = w, span = span, degree = degree,
               normalize = normalize, family = if (robust) "symmetric" else "gaussian",
               surface = "direct", statistics = "exact")
  # With se = TRUE, a weighted robust fit predicts other values than it fitted.
  predicted <- predict(fit, new_data)
  new <- predict(fit, new_data, se = TRUE)
  fields <- c(
    span = span, degree = degree, robust = tolower(robust), normalize = tolower(normalize),
    x = rows(x), y = numbers(y), weights = if (weighted) numbers(w) else "null",
    fitted = numbers(fit$fitted), new_x = rows(new_x), predicted = numbers(predicted),
    se_fit = numbers(new$se.fit), residual_scale = fit$s, df = new$df, trace_hat = fit$trace.hat,
    one_delta = fit$one.delta, two_delta = fit$two.delta
  )
  paste0("{", paste0('"', names(fields), '":', fields, collapse = ","), "}")
}

cases <- c(
  one_case(40, 1, 0.75, 2),
  one_case(40, 1, 0.3, 1, weighted = TRUE),
  one_case(40, 1, 0.25, 0),
  one_case(40, 1, 2.5, 2),
  one_case(41, 1, 0.5, 2, robust = TRUE),
  one_case(40, 1, 2 / 3, 1, robust = TRUE, weighted = TRUE),
  one_case(50, 2, 0.6, 2, robust = TRUE, weighted = TRUE),
  one_case(50, 2, 1.5, 2, normalize = FALSE),
  one_case(50, 3, 0.5, 1),
  one_case(60, 4, 0.9, 2)
)
writeLines(c(paste0('{"made_by":"', R.version.string, '","cases":['),
             paste(cases, collapse = ",\n"), "]}"), "reference.json")
