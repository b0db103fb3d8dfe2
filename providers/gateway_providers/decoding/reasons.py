"""Why a call may not run, worded for the model."""

from gateway_providers.decoding.limits import MAX_DEPTH

CUT = "The call was cut off before its end."
BROKEN = "The call is malformed. Its arguments must be one valid JSON object."
AMBIGUOUS = "A value holds the call's own markup, so it is unclear where the value ends."
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep."
NAMELESS = "The call names no tool."
DRAFT = "The call was written while reasoning."
MENTIONED = "The call is only quoted or talked about. To make a call, write it with no other text."
INVENTED = "The call follows a tool result that no tool gave."
REPEATED = "The call repeats another call in the same reply."
FILTERED = "The reply was stopped by a content filter."
INTERRUPTED = "The reply was interrupted."
FORBIDDEN = "No tool may be called in this turn."
