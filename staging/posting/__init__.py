"""Posting staged rows: running a kind's code on them, and marking each row as Processed or in Error.

A row is posted either by a job, together with the rest of the backlog, or as soon as it arrives.

In a job, a row passes through these files in this order:

1. `start` saves a posting job for a page or a command.
2. `coordinator` is the job's task. It has `backlog` take a snapshot, which sets the rows In processing, and it adds
   the worker tasks.
3. `worker` is the loop of a worker task, which commits one chunk at a time.
4. `pickers` finds and locks the next chunk: in order of id, or through `lanes` if the kind has lanes. `chunk_size`
   decides how many rows the chunk has.
5. `chunk` posts the locked rows, in steps 6 to 8.
6. `suspects` records the chunk, so that a row that kills its worker can be found afterwards.
7. `attempt` calls the kind's code and isolates the rows that fail. `results` stores what the code returned.
8. `chunk` writes the statuses and logs the errors. `waits` postpones the rows that raised Retry, and `senders` saves
   webhooks for the clients that sent the rows.
9. When the run finishes, `backlog` sets any row that is left back to To be processed.

On arrival there is no job. A batch server's workers call `arrivals`, which learns from `hinted_lanes` which lanes have
new rows. `lanes` locks the first rows of one lane, and steps 5 to 8 follow.

The other files are not on a row's path. `notices` alerts subscribers to new errors, `counts` names the numbers on a
run's page, and `trial` makes a dry run.
"""
