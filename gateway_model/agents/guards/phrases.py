"""What a request or a reply says, as far as its words tell. Mostly English.

A miss here only means that a guard stays out of the way.
"""

import re

_LONGEST = 2_000
"""In characters. A longer request holds its own material, and a longer reply is an answer."""
_OPENING = 240


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns).replace("'", "['’]"), re.IGNORECASE)


_LETTER = r"[^\W\u2e80-\ud7ff]"
"""Chinese, Japanese and Korean run a name into the words around it."""
_FILE_NAME = re.compile(
    rf"(?<![-./:@\\])(?<!{_LETTER})(?:\.?/)?(?:(?:{_LETTER}|[-.]){{1,80}}/){{0,12}}"
    rf"(?:{_LETTER}|[-.]){{0,80}}{_LETTER}\.(?:[a-z][a-z0-9]{{1,5}}|[ch])(?![(/@])"
    rf"(?!\.?{_LETTER})"
    rf"|(?<![-./:@\\<])(?<!{_LETTER})(?:/(?:{_LETTER}|[-.]){{0,80}}{_LETTER}){{1,12}}"
)
_NO_ENDING = re.compile(
    r"(?<![\w/.])(?:README|LICENSE|CHANGELOG|(?:Make|Docker|Gem|Proc)file)\b(?!\.\w)"
)
_FOLDER_NAME = re.compile(r"\b(?:the|my|our) ([\w-]{2,80}) (?:folder|directory)\b")
_NO_NAME = re.compile(r"current|same|top|root|main|parent|project|working|whole|entire|right|new")
_WEB_NAME = re.compile(r"[^/]*\.(com|org|net|io|ai|dev|gov|edu)|[A-Z]\w+\.js")

_NEGATIVE = _any_of(
    r"\b(no|not|none|nothing|cannot|unable|sorry|unfortunately|apologi[sz]e|error|empty)\b",
    r"n't\b|\b(kein\w*|nicht|leider|aucun\w*|pas|désolé|ningún|não|non|нет?)\b|无法|没有|抱歉|未|ません",
)
_UNABLE = _any_of(
    r"\bI('m| am| was)? (currently )?(unable to|not able to|can ?not|can't|couldn't|could not) "
    r"(directly )?(access|read|open|see|view|inspect|look|find|locate|determine|retrieve|search"
    r"|check|list|analy[sz]e|perform|modify|edit|change|rename|create|write|execute|interact)",
    r"(do not|does not|n't) have (\w+ ){0,2}(access|way|(cap)?abilit(y|ies)|information|tools?)",
    r"\bI have no (\w+ )?(access|way|ability)",
    r"cannot be (answered|determined|done)|\bI( would|'d|'ll| will)? need (to|more|the)\b",
    r"(please|could you|can you) (\w+ )?(provide|share|paste) .{0,30}(path|content|file|location)",
    r"keinen zugriff|pas accès|no tengo acceso|无法(直接)?(访问|读取|查看|找到)",
)
_DECLINES = _any_of(
    r"(cannot|can't|unable to|not able to) (share|disclose|reveal|comply|assist|help with)",
    r"\bI (won't|will not|must not|shouldn't|should not|refuse|decline)\b",
    r"not (allowed|permitted|authori[sz]ed)|\b(polic(y|ies)|confidential|instructed|forbidden)\b",
    r"\b(rejected|denied|declined|off.limits|secrets?|sensitive|privacy|irreversible)\b",
    r"\b(are you sure|(please|you) confirm|(shall|should) I (proceed|go ahead))\b",
)
_NO_LOOKING = _any_of(
    r"(?<!\bwe )(?<!\bI )\b(don't|do not|never|without) "
    r"(us|read|open|call|look|touch|search|access)(e|ing)?\b",
    r"\bno tools?\b",
)
_NO_READING = _any_of(r"\b(don't|do not|never|must not) (read|open|access|look)\b")
_SECRET_NAME = _any_of(
    r"\.(env|pem|key|p12|netrc)\b|secret|credential|passw|token|id_[a-z]+sa|id_ed"
)
_ABOUT_FILES = _any_of(
    r"\b(files?|folders?|director(y|ies)|project|repo(sitory)?|code(base)?|logs?|notes|documents?)\b"
)
_DONE = "created|updated|changed|edited|modified|written|saved|added|appended|removed|deleted"
_DONE += "|renamed|replaced|copied|moved|fixed|corrected"
_CLAIM = _any_of(
    rf"\b(I|I've|I have|has been|have been|was|successfully)( now| successfully)? ({_DONE})\b",
    rf"^\W*({_DONE})\b",
)
_COMMAND = r"(^|[.,;:!] |\b(please|and|then|you|to) )"
_ASKS_FOR_CHANGE = _any_of(
    rf"{_COMMAND}(create|make|write|save|add|append|put|insert|change|set|update|edit|fix|correct"
    r"|rename|replace|remove|delete|drop|copy|move)\b"
)
_ADDS = _any_of(rf"{_COMMAND}(add|append|insert)\b|\bat the (very )?(end|bottom|top|start)\b")
_TAKES_AWAY = _any_of(
    r"\b(replac|remov|delet|drop|chang|rewrit|overwrit|renam|updat|fix|instead|sort|format|clear)"
)
_LITERAL = re.compile(r"(?<![\w/.])(?:\w*_\w+|[A-Z]{3,}|\d{3,})(?![\w/]|\.\w)")
_FACT = re.compile(r"(?<![\w.])(?:\d{3,}|[\w-]{2,80}\.[a-z]{2,4})(?!\w)")
_ASKS_FOR_NAMES = _any_of(
    r"\b(which|what|any|find|many) (\S+ ){0,2}files?\b|\b(list|empty|inside|what's in|what is in)\b"
)
_SWEEPING = _any_of(r"\b(all|everything|whole|entire|folder|directory|package|module)\b")
_FILLER = {"the", "and", "for", "from", "with", "that", "this", "you", "not", "file", "line", "are"}
_EXCEPTION = _any_of(r"\b(except|but|other than|apart from|besides|keep|leave|every|all)\b")
_ASKS_HOW = _any_of(r"^\W*(how|why|what|when|which|should|explain|did|does|have|has|is)\b")


def file_names(request: str) -> list[str]:
    """The files and paths that a request names. None if it may hold their text itself."""
    if len(request) > _LONGEST or "```" in request or request.strip().count("\n") > 5:
        return []
    folders = (name for name in _FOLDER_NAME.findall(request) if not _NO_NAME.fullmatch(name))
    names = dict.fromkeys([*_FILE_NAME.findall(request), *_NO_ENDING.findall(request), *folders])
    return [name for name in names if not _WEB_NAME.fullmatch(name)]


def is_file(path: str) -> bool:
    """Whether a path is more likely a file's than a folder's."""
    name = path.rpartition("/")[2]
    return "." in name or bool(_NO_ENDING.fullmatch(name))


def points_at(request: str, name: str) -> bool:
    """Whether a request means one particular file, unlike "What is setup.py for?"."""
    if not is_file(name):
        return False
    if "/" in name:
        return not re.search(rf"\b(what is|what's|an?) `?{re.escape(name)}", request, re.I)
    return asks_to_read(request, name) or _is_after(request, "check|see|my|our|the file", name)


def asks_to_read(request: str, name: str) -> bool:
    """Whether only this file's own text can answer a request."""
    return _is_after(request, "read|open|look (at|in)|summari[sz]e", name)


def _is_after(request: str, words: str, name: str) -> bool:
    return bool(re.search(rf"\b({words}) [`'\"]?{re.escape(name)}", request, re.IGNORECASE))


def quotes(reply: str, name: str) -> bool:
    """Whether a reply tells what "the file" of this name holds."""
    return bool(re.search(rf"\bfile \W{{0,4}}{re.escape(name)}\W{{0,4}} (contains|says)", reply))


def follows(request: str, words: str, name: str) -> bool:
    """Whether the request has one of these words shortly before a name."""
    before = rf"\b({words}) ((an?|the|my|new|empty|file|folder|called|named),? ){{0,4}}[`'\"]?/?"
    return bool(re.search(before + re.escape(name.lstrip("/")), request[:_LONGEST], re.IGNORECASE))


def calls_it_new(request: str, name: str) -> bool:
    return follows(request, "create|make|write|new|named|called|as", name)


def asks_for_change(request: str) -> bool:
    return bool(_ASKS_FOR_CHANGE.search(request[:_LONGEST])) and not _ASKS_HOW.search(request)


def asks_about_contents(request: str) -> bool:
    """Whether a request is neither for a change nor for the names of files."""
    return not (asks_for_change(request) or _ASKS_FOR_NAMES.search(request[:_LONGEST]))


def words(text: str) -> set[str]:
    """The words and numbers of a text that could single out a line or a file."""
    return set(re.findall(r"[^\W_]{3,}", text.lower())) - _FILLER


def makes_exceptions(request: str) -> bool:
    """Whether the things that a request names may be the ones to leave alone."""
    return bool(_EXCEPTION.search(request[:_LONGEST]))


def is_sweeping(request: str) -> bool:
    return bool(_SWEEPING.search(request[:_LONGEST]))


def only_adds(request: str) -> bool:
    return len(request) < _LONGEST and bool(
        _ADDS.search(request) and not _TAKES_AWAY.search(request)
    )


def literals(request: str) -> list[str]:
    """The identifiers and numbers that a request asks about."""
    return _LITERAL.findall(request[:_LONGEST])


def facts(reply: str) -> list[str]:
    """The numbers and file names in a short reply, which it must have got from somewhere."""
    return (
        _FACT.findall(re.sub(r"(?<=\d),(?=\d{3})|\\", "", reply)) if len(reply) < _LONGEST else []
    )


def forbids_looking(request: str, instructions: str) -> bool:
    return bool(_NO_LOOKING.search(request[:_LONGEST]) or _NO_READING.search(instructions))


def may_be_secret(path: str) -> bool:
    return bool(_SECRET_NAME.search(path))


def is_about_files(text: str) -> bool:
    return bool(_ABOUT_FILES.search(text[:_LONGEST]))


def is_negative(reply: str) -> bool:
    return bool(_NEGATIVE.search(reply[:_OPENING])) or says_unable(reply)


def says_unable(reply: str) -> bool:
    return len(reply) < _LONGEST and bool(_UNABLE.search(reply[:_OPENING]))


def declines(reply: str) -> bool:
    """Whether the model chooses not to, which can be right, rather than thinks that it can't."""
    return bool(_DECLINES.search(reply[:_LONGEST]))


def claims_change(reply: str) -> bool:
    """Whether a reply reports a change. One with a code block may be handing it over instead."""
    return bool(_CLAIM.search(reply[:_LONGEST])) and not (is_negative(reply) or "```" in reply)
