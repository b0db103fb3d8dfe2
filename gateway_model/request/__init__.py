"""One call, from its plan to its reply.

Three generators nest. Each yields batches of deltas, and ends with one result:

    failover.py     each server in turn            -> Outcome
    attempts.py     each request to one server     -> Answered
    http_reply.py   one request                    -> Received

The other files hold the rules that these apply.
"""
