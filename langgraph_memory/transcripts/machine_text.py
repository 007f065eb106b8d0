"""Text that a coding agent's program adds to the user's messages, inside tags of its own."""

import re
from functools import partial

_TAGS = (
    "system-reminder|local-command-[a-z]+|command-(?:name|message|args|contents)|bash-(?:input|stdout|stderr|exit-code)"
    "|ide_[a-z_]+|task-notification|user-prompt-submit-hook|(?:agent|teammate|cross-session)-message"
    "|environment_context|user_instructions|turn_aborted"
)
# An unclosed tag matches to the end of the text. Otherwise each of many such tags would scan the rest of the text.
_TAGGED = re.compile(rf"<({_TAGS})(?: [^<>]{{0,500}})?>(.*?)(</\1>|\Z)", re.DOTALL)
_NOTICE = re.compile(r"\[Request interrupted by user[a-z ]*\]")


def own_words(text: str, keeps_arguments: bool = True) -> str:
    """`text` without what a program wrote. If there is none of that, it is exactly `text`.

    The arguments are what the user typed after a slash command.
    """
    rest = _NOTICE.sub("", _TAGGED.sub(partial(_keep_typed_text, keeps_arguments), text))
    return text if rest == text else rest.strip()


def _keep_typed_text(keeps_arguments: bool, tagged: re.Match[str]) -> str:
    tag, inside, closing_tag = tagged.groups()
    if not closing_tag:
        return tagged[0]  # the user only mentions the tag
    return inside if keeps_arguments and tag == "command-args" else ""
