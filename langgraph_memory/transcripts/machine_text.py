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
# After these commands of Claude Code's own comes a setting, a path or a name. After others, such as /plan, a request.
_SETTINGS = (
    "add-dir|advisor|agents|allowed-tools|autocompact|bashes|branch|cd|chrome|clear|color|config|context|continue|copy"
    "|cost|diff|doctor|effort|exit|export|extra-usage|fast|help|hooks|ide|install-github-app|keybindings|login|logout"
    "|mcp|memory|model|new|output-style|permissions|plugins?|pr[-_]comments|privacy-settings|quit|release-notes"
    "|reload-plugins|remote-control|rename|reset|resume|rewind|sandbox|settings|skills|stats|status|statusline|tasks"
    "|teleport|terminal-setup|theme|todos|tui|upgrade|usage|vim|voice"
)
_SETTING_COMMAND = re.compile(rf"<command-name>\s*/?(?:{_SETTINGS})\s*</command-name>")
_NOTICE = re.compile(r"\[Request interrupted by user[a-z ]*\]")


def own_words(text: str, keeps_arguments: bool = True) -> str:
    """`text` without what a program wrote. If there is none of that, it is exactly `text`.

    The arguments are what the user typed after a slash command.
    """
    keeps_arguments = keeps_arguments and not _SETTING_COMMAND.search(text)
    rest = _NOTICE.sub("", _TAGGED.sub(partial(_keep_typed_text, keeps_arguments), text))
    return text if rest == text else rest.strip()


def _keep_typed_text(keeps_arguments: bool, tagged: re.Match[str]) -> str:
    tag, inside, closing_tag = tagged.groups()
    if not closing_tag:
        return tagged[0]  # the user only mentions the tag
    return inside if keeps_arguments and tag == "command-args" else ""
