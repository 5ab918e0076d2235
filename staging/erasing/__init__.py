"""Erasing personal values from rows and from every copy. Statuses, amounts and keys stay.

`rows` erases what is known by a row's id. `copies` and `files` then search for the values that it found.
"""
