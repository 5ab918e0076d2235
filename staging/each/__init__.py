"""`batch_each`, which processes the records of an existing table with the code that posts staged rows.

A *record* is an object of the user's model. A *selection* is the set of records that one task works on. Their primary
keys are copied into RecordKey rows, called *keys*, and posting a key processes its record.

`tasks` registers the task, `selections` and `keys` store what it selected, `kind` calls the user's code, and `records`
locks the records. `earlier_errors` closes the errors of earlier runs. `action` and `preview` serve the admin.
"""
