# The peers of benchmarks/signatures.py: `caret` or `ranger` for some folds of forest elimination, or `pipeline`.
arguments <- commandArgs(TRUE)
suppressMessages({library(caret); library(randomForest)})
set.seed(1)

elimination <- function(tool, file, count) {
  data <- read.csv(file, header = FALSE)
  x <- data[, -1]; y <- factor(data[, 1])
  folds <- createFolds(y, 10, returnTrain = TRUE)[seq_len(count)]
  if (tool == "caret") return(rfe(x, y, sizes = seq_along(x), rfeControl = rfeControl(rfFuncs, method = "cv", index = folds)))
  for (rows in folds) {
    full <- ranger::ranger(x = x[rows, ], y = y[rows], importance = "permutation", num.threads = 1)
    predict(full, x[-rows, ], num.threads = 1)
    best <- order(-full$variable.importance)
    for (size in seq_len(ncol(x) - 1)) {
      forest <- ranger::ranger(x = x[rows, best[1:size], drop = FALSE], y = y[rows], num.threads = 1, oob.error = FALSE)
      predict(forest, x[-rows, ], num.threads = 1)
    }
  }
}

# One pass of the papers' procedure, from the files to the validation's AUC. Nothing in it is nested.
pipeline <- function(geo) {
  suppressMessages({library(limma); library(sva); library(glmnet); library(pROC)})
  map <- read.delim(file.path(geo, "probe_maps/GPL10558_probe2symbol.tsv.gz"))
  series <- function(name) {
    values <- as.matrix(read.delim(file.path(geo, "expression", paste0(name, "_expr.tsv.gz")), row.names = 1))
    fields <- read.delim(file.path(geo, "expression", paste0(name, "_samples.tsv")))
    if ("set" %in% names(fields)) fields <- fields[tolower(fields$set) != "technical_replicate", ]
    gene <- map[match(rownames(values), map[, 1]), 2]
    list(x = avereps(values[!is.na(gene), fields$gsm], gene[!is.na(gene)]), y = factor(fields$label, c("control", "SLE")), batch = fields$batch)
  }
  old <- series("GSE65391"); new <- series("GSE49454"); y <- old$y
  corrected <- ComBat(old$x, old$batch, mod = model.matrix(~y))
  tests <- topTable(eBayes(lmFit(corrected, model.matrix(~y))), 2, number = Inf, p.value = 0.05, lfc = 1)
  x <- t(corrected[rownames(tests), ])
  x <- x[, coef(cv.glmnet(x, y, family = "binomial"), s = "lambda.min")[-1, 1] != 0]
  x <- x[, predictors(rfe(x, y, sizes = seq_len(ncol(x)), rfeControl = rfeControl(rfFuncs, method = "repeatedcv", repeats = 5))), drop = FALSE]
  tuned <- function(x) train(x, y, method = "rf", tuneGrid = data.frame(mtry = seq_len(min(ncol(x), 10))), trControl = trainControl("repeatedcv", 10, 5))
  genes <- colnames(x)[varImp(tuned(x))$importance[, 1] > 80]
  risk <- predict(tuned(x[, genes, drop = FALSE]), t(new$x[genes, , drop = FALSE]), type = "prob")$SLE
  print(auc(new$y, risk, quiet = TRUE))
}

if (arguments[1] == "pipeline") {
  pipeline(arguments[2])
} else {
  cat("\nseconds:", system.time(elimination(arguments[1], arguments[2], as.integer(arguments[3])))[["elapsed"]], "\n")
}
