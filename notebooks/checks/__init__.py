"""A module for each notebook, with a check for each exercise, under the exercise's name.

A check takes the student's function. Wherever it can, it tests the conditions that a right answer
must meet, and so holds no answer itself.
"""
