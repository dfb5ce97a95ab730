"""The correct answer to each lesson question, derived independently of stepaway."""

# The structure is {lesson number, as text: {page number: (choice number, choice text)}}.
EXPECTED_ANSWERS = {
    "1": {
        3: (3, "five or more"),  # test_lesson_answers.py recomputes this replicate in NumPy.
        6: (3, "more than half"),  # Smith (2018) selects 10.71, of which at most 5 are true.
    },
    "2": {
        2: (3, "none"),  # No variable is true.
        4: (3, "about 9 in 10"),  # 1 − 0.95⁵⁰ = 0.92
        5: (3, "more useless variables"),  # AIC keeps any with p < 0.157, more as σ shrinks.
    },
    "3": {
        1: (3, "rise above 90%"),  # The search uses nearly all residual degrees of freedom.
        3: (3, "nearly 100"),  # This replicate is also recomputed in NumPy.
    },
    "4": {1: (2, "about half the time")},  # Each has about 87% power, and 0.87⁵ = 0.5.
    # Five noise variables put the ratio of holdout to training RMSE near 1.3 ± 13%.
    # 3,000 × 0.05 × 0.025 = 3.75 are expected to pass both tests, so P(none passes) = 2%.
    "5": {2: (2, "about 1 in 15"), 3: (3, "almost always")},
    # Each spurious slope multiplies a random walk that diverges from its training range.
    "6": {3: (3, "over three times the training RMSE")},
    "7": {3: (3, "about the same")},  # With independent candidates, removals are rare.
    "8": {3: (2, "no")},  # Each model has one column, and the two are not collinear.
    "9": {4: (2, "worse")},  # With weak signals, an exhaustive search overfits more.
    "10": {
        2: (1, "fewer than half"),  # Over half are noise, whose intervals exclude 0.
        4: (3, "too large"),  # The standard error is 1, so only an estimate above 2 is selected.
    },
    "11": {
        1: (3, "more than half"),  # The probability is about 1 − exp(−991 / 1024) = 0.62.
        2: (3, "trillions"),  # C(100, 10) alone is 1.7 × 10¹³.
    },
    # The true log odds have a standard deviation of 1.7, so the true model's AUC is near 0.84.
    "12": {3: (1, "below 0.8")},
    # Of five noise candidates, 0.25 enter on average, not 6.
    "13": {1: (1, "close to the true model")},
    # The threshold is t = 3.6, and a true variable's t is about 3, so each has about 40% power.
    "13a": {2: (1, "about two")},
    "13b": {2: (3, "about 95%")},  # The estimation rows are independent of the selection.
    # It shrinks noise coefficients, and stepwise does not.
    "13c": {3: (1, "lower than stepwise's")},
    "14": {2: (2, "stay about the same")},  # Its population covariance with y is nonzero.
    "15": {2: (3, "too large")},  # Each omitted confounder adds a bias of about 0.5 × 0.3.
}
