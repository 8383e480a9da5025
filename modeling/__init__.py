"""Estimators, evaluation, stored models and reports."""
