"""Record one selection step by step, with every statistic that the stepper and reports show."""
