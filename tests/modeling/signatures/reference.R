# glmnet's paths and randomForest's errors and importances, for the files that test_agreement.py writes.
suppressMessages({library(glmnet); library(randomForest)})
setwd(commandArgs(TRUE)[1])
read <- function(name) as.matrix(read.csv(name, header = FALSE))
save_as <- function(value, name) write.table(value, name, sep = ",", row.names = FALSE, col.names = FALSE)
x <- read("x.csv"); two <- factor(read("two.csv")); three <- factor(read("three.csv"))

lambda <- glmnet(x, two, family = "binomial")$lambda
save_as(lambda, "lambda.csv")
save_as(t(as.matrix(coef(glmnet(x, two, family = "binomial", lambda = lambda, thresh = 1e-12)))), "path.csv")
cv <- cv.glmnet(x, two, family = "binomial", lambda = lambda, foldid = read("fold.csv")[, 1], thresh = 1e-12)
save_as(cbind(cv$cvm, cv$cvsd), "cv.csv")
several <- glmnet(x, three, family = "multinomial", nlambda = 100, thresh = 1e-12)
save_as(several$lambda[20], "lambda_three.csv")
save_as(predict(several, x, s = several$lambda[20], type = "response")[, , 1], "three_probabilities.csv")

new <- read("new.csv"); truth <- factor(read("new_two.csv"))
save_as(t(sapply(1:8, function(seed) {
  set.seed(seed)
  forest <- randomForest(x, two, importance = TRUE)
  c(mean(predict(forest, new) == truth), importance(forest)[, "MeanDecreaseGini"], rowMeans(importance(forest)[, 1:2]))
})), "forests.csv")
