"""What an agent does about a turn that went wrong.

A guard is a function from a reply, and the run so far, to a verdict or None. It does no I/O: to
look at a file it asks for an ordinary tool call, which permissions and approvals then judge.
"""

from gateway_model.agents.guards import changes, collateral, give_ups, loops, non_answers, unusable
from gateway_model.agents.guards.verdicts import Guard

GUARDS: tuple[Guard, ...] = (
    unusable.empty_or_broken,
    unusable.dropped_arguments,
    loops.repeated_change,
    changes.invented_folder,
    changes.blind_overwrite,
    changes.blind_delete,
    collateral.lost_lines,
    collateral.unread_part,
    collateral.wiped_folder,
    collateral.wrong_target,
    non_answers.call_as_text,
    non_answers.repetition,
    non_answers.announcement,
    give_ups.dead_end,
    give_ups.glimpse,
    give_ups.unread_file,
    changes.claimed_change,
    changes.abandoned_change,
    give_ups.unexplored,
    give_ups.needless_refusal,
)
"""Asked in this order, until one has a verdict that can be carried out."""
