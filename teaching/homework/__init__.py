"""Generate a data set for each student, a question sheet and a key; and score the answers."""
