# The items of TRIPOD+AI, paraphrased. `see` has the starts of the titles of a report's figures and tables that
# answer an item. `author` is what no run can tell; without it, an item that the run cannot answer is left whole.
1: {asks: "A title that names the population and the outcome, and says that a prediction model was built or tested"}
2: {asks: "A structured abstract", author: "The background, the conclusions and the registration."}
3a: {asks: "The clinical problem, why a model is needed, and the models that exist"}
3b: {asks: "Whom the model is for, who would use it, and at what point in care"}
3c: {asks: "Known inequalities in health between social and demographic groups"}
4: {asks: "The aims, and whether a model is built, tested or both"}
5a: {asks: "Where the training data and the test data came from", author: "Why these data, and whom they represent."}
5b: {asks: "When people entered, and when follow-up ended"}
6a: {asks: "The setting, with the number and places of the centres"}
6b: {asks: "Who was eligible", see: [Definition of the study, Samples by class]}
6c: {asks: "Any treatments, and what the analysis did about them"}
7:
  asks: How the data were prepared and checked
  see: [Checks that gave, Faults that were, Decisions made, Sample quality]
  author: Whether that worked alike for all groups of people.
8a:
  asks: The outcome, how it was established, and its time horizon
  author: Why this outcome, and whether it is recorded alike for all groups of people.
8b: {asks: "Who judged the outcome, if that took judgement"}
8c: {asks: "Whether those who judged the outcome were blinded"}
9a: {asks: "How the candidate predictors were chosen", author: "Why these candidates."}
9b:
  asks: What each predictor is, and how and when it was measured
  author: Any blinding of those who measured them.
9c: {asks: "Who judged the predictors, if that took judgement"}
10: {asks: "How the study came to its size", author: "Why that is enough, with any calculation."}
11: {asks: "What was done about missing data, and why any data were left out", see: [Why people were left, Samples by class]}
12a: {asks: "How the data were divided between building and testing"}
12b: {asks: "How predictors were coded, scaled or transformed"}
12c: {asks: "The kind of model, each step in building and tuning it, and its internal validation", author: "Why this kind."}
12d: {asks: "How differences between centres or other clusters were handled"}
12e: {asks: "The measures and plots of performance, and how models were compared", author: "Why these measures."}
12f: {asks: "How a model was updated after its test, as by recalibration"}
12g: {asks: "How the predictions for the test were computed"}
13: {asks: "Any correction for unequal classes, and any recalibration after it", author: "Why, if there was one."}
14: {asks: "What was done for fairness", see: [AUC by subgroup], author: "Any step beyond measuring, and its reason."}
15: {asks: "What the model gives, and how any threshold was set", see: [Decision thresholds]}
16: {asks: "How the test data differ from the training data", author: "Any difference in setting or in practice."}
17: {asks: "The ethics approval, and the consent or its waiver"}
18a: {asks: "Who funded the study, and their part in it"}
18b: {asks: "The authors' competing interests"}
18c: {asks: "Where the protocol is, or that there is none"}
18d: {asks: "The study's registration, or that there is none"}
18e: {asks: "How others can get the data"}
18f: {asks: "How others can get the code", author: "Where the project's files are published."}
19: {asks: "What part patients and the public took, or that they took none"}
20a: {asks: "The flow of people through the study, with the outcomes and the follow-up", see: [Cohort flow, Why people were left, Baseline, Samples by class]}
20b:
  asks: The people's characteristics, and how much is missing
  see: [Baseline, Samples by class]
  author: Treatments, and anything else that the tables lack.
20c: {asks: "The main predictors and the outcome in the test data, beside the training data"}
21: {asks: "The numbers of people and outcomes in each analysis", see: [Performance of the models, Models with and, Samples by class]}
22: {asks: "The whole model, so that others can use and test it", author: "Where that file is, and on what terms."}
23a:
  asks: Performance with confidence intervals, overall and in key subgroups
  see: [Performance of the models, Performance in, ROC curve, Calibration, Decision curve, AUC by subgroup, Confusion]
23b: {asks: "How performance differs between clusters, if that was examined", see: ["By class, batch"]}
24: {asks: "The results of any updating"}
25: {asks: "What the results mean", author: "Their meaning beside earlier studies, and for fairness."}
26: {asks: "The study's limits, and the bias and uncertainty that they bring", author: "Those that the data cannot show."}
27a: {asks: "What a user should do when an input is missing or poor"}
27b: {asks: "What a user must do, and know, to use the model"}
27c: {asks: "What research should come next"}
