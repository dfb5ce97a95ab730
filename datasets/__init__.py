"""Read a user's table, in one direction.

1. `files` turns bytes into a `RawTable`: cells, with whatever the file declares about them.
2. `parsing` finds each cell's number, text or absence, and `margins` drops rows that are not data.
3. `columns` and `response` give each column a type, or raise a question.
4. `preparation` fixes the rows and builds the design matrix, and `row_structure` says how the
   rows depend on each other.
"""
