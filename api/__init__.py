"""The functions and result classes that `stepaway` exports to Python users."""
