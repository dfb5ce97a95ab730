"""The stepwise, screening and best-subset searches, which run on any family's fit."""
