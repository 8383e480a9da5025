from fractions import Fraction
from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

from immunolake.genomics.variants.allele_statistics import hardy_weinberg
from immunolake.genomics.variants.site_filter import SiteFilter

GENOTYPES = ["C/C", "C/T", "T/T"]


@given(st.lists(st.integers(0, 40), min_size=3, max_size=3))
def test_hardy_weinberg_against_exact_fractions(people):
    alleles = 2 * people[0] + people[1], 2 * people[2] + people[1]
    weights = {
        het: Fraction(
            2**het, factorial(het) * factorial((alleles[0] - het) // 2) * factorial((alleles[1] - het) // 2)
        )
        for het in range(people[1] % 2, min(alleles) + 1, 2)
    }
    as_rare = sum(weight for weight in weights.values() if weight <= weights[people[1]])
    as_many = sum(weight for het, weight in weights.items() if het >= people[1])
    expected = [float(tail / sum(weights.values())) for tail in (as_rare, as_many)]
    assert hardy_weinberg(people) == pytest.approx(expected, rel=1e-8, abs=0)


def test_each_rule_and_only_among_the_sequenced():
    sound = np.tile([0.0, 1, 1, 2], 50)
    label = np.arange(200) >= 120
    columns = {
        "sound": (sound, True),
        "poorly called": (np.where(np.arange(200) < 21, np.nan, sound), False),
        "just called enough": (np.where(np.arange(200) < 20, np.nan, sound), True),
        "rare": (np.arange(200) < 3, False),
        "just common enough": (np.arange(200) < 4, True),
        "heterozygous controls": (np.where(label, sound, 1), False),
        "heterozygous cases": (np.where(label, 1, sound), True),
        "two ancestries": (np.tile([0, 2], 100), True),
    }
    sites = np.vstack(
        [np.column_stack([values for values, _ in columns.values()]), np.full((300, 8), np.nan)]
    )
    fitted = SiteFilter([*[GENOTYPES] * 8, None]).fit(np.c_[sites, np.ones(500)], np.r_[label, np.zeros(300)])
    assert fitted.get_support().tolist() == [*(kept for _, kept in columns.values()), True]


@parametrize_with_checks([SiteFilter()])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_contract(estimator, check):
    check(estimator)


def test_imputed_dosages_are_rounded_and_skip_hardy_weinberg():
    X = np.column_stack([np.tile([0.02, 0.97], 100), np.ones(200), np.full(200, 0.9)])
    assert SiteFilter([["0/0", "0/1", "1/1"]] * 3).fit(X).get_support().tolist() == [True, False, True]


@pytest.mark.parametrize("bound", [1e-6, 1e-3, 0.05, 0.6])
@pytest.mark.parametrize("people", [25, 60, 2000])
def test_the_verdict_on_heterozygotes_is_always_the_exact_tests(people, bound):
    random = np.random.default_rng(people)
    minor, inbreeding = random.uniform(0.02, 0.5, 400), random.uniform(-8, 1, 400) / people**0.5
    mixed = np.minimum(2 * minor * (1 - minor) * (1 - inbreeding), 2 * minor)
    drawn = random.random((people, 400))
    X = np.where(drawn < mixed, 1.0, 2.0 * (drawn < minor + mixed / 2))
    exact = np.array([hardy_weinberg(np.bincount(site.astype(int), minlength=3))[1] for site in X.T])
    kept = SiteFilter([["A/A", "A/C", "C/C"]] * 400, min_frequency=0, min_hwe_p=bound).fit(X).get_support()
    assert kept.tolist() == ((exact >= bound) & X.any(axis=0)).tolist()
    assert 0 < kept.sum() < 400
