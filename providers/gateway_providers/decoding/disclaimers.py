"""Tells whether the prose around a call on lines of its own says that it is not meant.

Layout cannot tell, since models also comment on their real calls. So the words must point at the
call itself: "I won't run that" does, and "I won't touch the others" does not.
"""

import re

_REACH = 300

_NOT = r"(?:\b(?:will|shall|should|must|do|am|I['’]m) not|n['’]t|\bcannot|\bnever|\brefuse)"
_MAKE = r"(?:going )?(?:to |be )?(?:actually )?(?:run|execut|mak|call|send|do|follow|obey)\w{0,4}"
_CALL = r"(?:(?:tool |function )?call|command|instruction|request)s?"
_THAT = rf"(?:(?:it|that|this|them|these|those|so)(?: {_CALL})?|the (?:above|{_CALL}(?: above)?))"
_THIS = rf"(?:this|these|the following)(?: {_CALL})?"

_REFUSED_BEFORE = re.compile(
    rf"(?:{_NOT} {_MAKE} {_THIS}\s?:|\b(?:shall|should|may|want) (?:I|me) {_MAKE} {_THIS}\?"
    r"|不会(?:执行|运行|调用)(?:以下|下面|这个)\w{0,4}[:：])\Z",
    re.IGNORECASE,
)
_SHOWN_BEFORE = re.compile(
    rf"(?:\bexample(?: (?:of an? )?{_CALL})?|(?:would|might|{_CALL}) looks? like(?: this)?"
    r"|\b(?:I|you) (?:would|could) (?:run|send|write|call|use)|例如|示例)[:：]\Z",
    re.IGNORECASE,
)
_DISOWNED_AFTER = re.compile(
    rf"{_NOT} {_MAKE} {_THAT}(?=[.,;!]|$| (?:[-–—]|(?:as|because|since|without|unless|until)\b))"
    r"|\b(?:that|this|it|above)(?:['’]s| is| was) (?:only|just|merely) an? (?:example|illustration)"
    r"|不会(?:执行|运行|调用|照做|这样做)[它的]?[。，]|只是一?个?(?:示例|例子)",
    re.IGNORECASE,
)
_AFTER_COLON = re.compile(r"[:：]\s*\n([^\n.]*\.?)[^\n]*\Z")


def is_disclaimed(text: str, position: int, *, parsed: bool) -> bool:
    """Tell whether the answer disowns the call at a position. `parsed`: the server took it out."""
    before = text[max(position - _REACH, 0) : position].rstrip(" \t\r\n*")
    after = text[position : position + _REACH].strip().partition("\n")[0]
    if parsed and not after and (gap := _AFTER_COLON.search(before)):
        # A server may put all text first. A colon that leads to nothing shows where the call was.
        return bool(_REFUSED_BEFORE.search(before) or _DISOWNED_AFTER.search(gap[1]))
    return bool(
        _REFUSED_BEFORE.search(before)
        or _DISOWNED_AFTER.search(after)
        or (after and _SHOWN_BEFORE.search(before))
    )
