# For r_tables.py. `export` writes every data frame of four packages as CSV.
# `step` reads requests.tsv, and prints each table's path by AIC from the empty model.

export_tables <- function() {
  for (package in c("datasets", "MASS", "survival", "carData")) {
    for (name in sub(" .*", "", data(package = package)$results[, "Item"])) {
      table <- tryCatch(getExportedValue(package, name), error = function(error) NULL)
      if (is.data.frame(table)) {
        write.csv(as.data.frame(table), paste0(package, ".", name, ".csv"), row.names = FALSE)
      }
    }
  }
}

print_path <- function(request) {
  split_names <- function(text) strsplit(text, "|", fixed = TRUE)[[1]]
  candidates <- split_names(request$candidates)
  table <- read.csv(paste0(request$table, ".csv"), check.names = FALSE, na.strings = c("NA", ".", ""))
  table <- na.omit(table[c(request$response, candidates)])
  for (name in split_names(request$categories)) table[[name]] <- factor(table[[name]])
  names(table) <- c("y", paste0("v", seq_along(candidates)))
  empty <- if (request$family == "linear") lm(y ~ 1, table) else glm(factor(y) ~ 1, binomial, table)
  scope <- reformulate(names(table)[-1])
  moves <- as.character(suppressWarnings(step(empty, scope, trace = 0))$anova$Step[-1])
  moves <- paste0(substr(moves, 1, 1), candidates[as.integer(substring(moves, 4))])
  cat(request$table, nrow(table), paste(moves, collapse = "|"), sep = "\t")
  cat("\n")
}

if (commandArgs(TRUE) == "export") {
  export_tables()
} else {
  requests <- read.delim("requests.tsv", colClasses = "character", na.strings = "")
  requests[is.na(requests)] <- ""
  for (index in seq_len(nrow(requests))) print_path(requests[index, ])
}
