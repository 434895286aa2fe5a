"""Hides what looks like a token or a password in a command line."""

import re
from collections.abc import Sequence

MASK = "***"
_MOST_ARGUMENTS, _LONGEST_ARGUMENT = 200, 1_000

# Names end in the telling word, so --hf-token is a secret and --max-tokens or --tokenizer is not.
_NAME = (
    r"(?:token|passw(?:or)?d|passphrase|secret|credentials?|authorization"
    r"|(?:api|access|secret|private|auth|license|wandb)[-_.]?keys?|(?<![a-z])(?:pass|pwd?|auth|key))"
)
_SECRET_FLAG = re.compile(rf"--?[\w.-]*?{_NAME}", re.IGNORECASE)
_PATTERNS = [
    re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)"),
    re.compile(r"(://)[^/\s:@]{16,}(?=@)"),
    re.compile(r"((?:bearer|basic)\s+)[\w.~+/=-]{8,}", re.IGNORECASE),
    re.compile(rf"({_NAME}[\"']?\s*[=:]\s*)(?:\"[^\"]*\"|'[^']*'|.+)", re.IGNORECASE),
    re.compile(rf"(--[\w.-]{{0,40}}?{_NAME}\s+)\S+", re.IGNORECASE),
    re.compile(r"()(?<![\w-])(?:hf_|sk-|gh[opsur]_|github_pat_|glpat-|xox\w-|AKIA|eyJ)[\w.-]{16,}"),
]


def masked(command: Sequence[str]) -> list[str]:
    """`command` without its secrets, and cut to a size that is worth saving."""
    result = []
    follows_flag = False
    for argument in command[:_MOST_ARGUMENTS]:
        text = argument[:_LONGEST_ARGUMENT]
        if follows_flag and not text.startswith("--"):
            text = MASK
        for pattern in _PATTERNS:
            text = pattern.sub(rf"\g<1>{MASK}", text)
        follows_flag = bool(_SECRET_FLAG.fullmatch(text))
        result.append(text)
    return result
