"""The second computation: every estimate again, from the parsed source columns, in pandas and NumPy.

comparison     sets the two computations side by side; the only module that calls the first
sources        the source tables' rows, all of them or a seeded sample
unit_table     events, derived columns and exclusions
variables      missing values, caps, indices, censoring, covariate terms, moderators and segment levels
estimates      each estimate of a hypothesis or a segment, as a function of the arms' means
population     the study or a subgroup, with the samples and estimators that its hypotheses share
delta_method   such functions, with their gradients
sample         the rows of the arms compared, with their blocks and clusters
neyman         means and errors without covariates
regression     means and errors from the working regression
sandwich       the HC2 and CR2 corrections
survival       Kaplan-Meier curves and their pseudo-values, Cox's hazard ratio and the log-rank test
inference      intervals and tests
"""
