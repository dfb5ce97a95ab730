"""Maximum likelihood for a generalised linear model, by iteratively reweighted least squares.

The link must be canonical, and the weight w(η) = V(μ) must satisfy |w′| ≤ w, as it does for the
binomial and the Poisson. The safe step length and the bounds on Wald statistics rely on that.
"""
