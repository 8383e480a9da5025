# cv.glmnet on the files that test_lasso.py writes: each penalty's held-out deviance, and the best coefficients.
suppressMessages(library(glmnet))
setwd(commandArgs(TRUE)[1])
cv <- cv.glmnet(as(as.matrix(read.table("x")), "CsparseMatrix"), scan("y"), weights = scan("weight"),
                family = "binomial", standardize = FALSE, lambda = scan("penalties"), foldid = scan("fold"),
                thresh = 1e-12)
cat(cv$cvm, file = "deviances")
cat(as.vector(coef(cv, s = "lambda.min")), file = "coefficients")
