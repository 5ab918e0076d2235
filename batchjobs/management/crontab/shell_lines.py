"""What a crontab's command does, as far as that can be said without a shell."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import PurePath

_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*"|\\.""")
_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?\[{]|(?<![^\s=])~")
_LAST_REDIRECTION = re.compile(r"\s*(?:(?<=\s)(?P<stream>[12])|&)?>>?\s*(?P<target>&[12]|[^\s'\"<>|;&()]+)\s*$")
_LOG = re.compile(r"/dev/null|&[12]|.*\.(log|out|err)|.*/logs?/.*")
_CD = re.compile(r"\s*cd\s+([\w/.+@-]+)\s*(?:&&|;)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass
class Launch:
    shell: str
    arguments: list[str] = field(default_factory=list)
    is_command: bool = False
    cwd: str = ""
    env: dict[str, str] = field(default_factory=dict)
    lock: str = ""
    timeout: int = 0
    title: str = ""
    remarks: list[str] = field(default_factory=list)

    def read(self, line: str) -> None:
        """Raises ValueError if a quotation is not closed."""
        line = self._without_log_files(_without_comment(line))
        if found := _CD.match(line):
            self.cwd, line = str(PurePath(self.cwd, found[1])), line[found.end() :].strip()
        words = shlex.split(line)
        if not words:
            raise ValueError("It has no command")
        if _NEEDS_SHELL.search(_QUOTED.sub("", line)) or words[0] in (".", "source", "test", "exec", "export"):
            self.arguments, self.title = [self.shell, "-c", line], PurePath(words[0]).stem
            self.remarks.append("It needs a shell, and keeps its line as it was.")
            if PurePath(words[0]).name == "flock":
                self._after_flock(words[1:])
            if re.search(r"\bdate\b", line):
                self.remarks.append("It asks for the date. $BATCH_BUSINESS_DATE stays right when a run is late.")
        else:
            self._read_words(words)

    def _without_log_files(self, line: str) -> str:
        """Output goes to the run's log. A redirection into any other file makes data, and stays."""
        rest, dropped = line, list[str]()
        while found := _LAST_REDIRECTION.search(rest):
            if not _LOG.fullmatch(found["target"]):
                return line
            rest, dropped = rest[: found.start()], [*dropped, found["target"]]
        self.remarks += [f"Its output goes to the run's log, and not to {one}." for one in dropped if one[0] != "&"]
        return rest

    def _read_words(self, words: list[str]) -> None:
        while len(words) > 1:
            name = PurePath(words[0]).name
            if _ASSIGNMENT.match(words[0]):
                self.env.update([words.pop(0).partition("=")[::2]])
            elif name == "flock" and (rest := self._after_flock(words[1:])):
                if rest[0] in ("-c", "--command") and len(rest) == 2:
                    self.read(rest[1])
                    return
                words = rest
            elif name == "timeout" and len(words) > 2 and (span := re.fullmatch(r"(\d+)([smhd]?)", words[1])):
                self.timeout, words = int(span[1]) * _SECONDS[span[2]], words[2:]
            elif name in ("chronic", "cronic", "env") and not words[1].startswith("-"):
                words = words[1:]
            else:
                break
        script = words[1:] if re.fullmatch(r"python[\d.]*", PurePath(words[0]).name) else words
        self.is_command = len(script) > 1 and PurePath(script[0]).name in ("manage.py", "django-admin")
        if self.is_command:
            self.remarks.append(
                f"It ran {PurePath(self.cwd, script[0])}. If that is another project's, use add_program."
            )
        self.arguments = script[1:] if self.is_command else words
        self.title = PurePath((self.arguments if self.is_command or not script else script)[0]).stem

    def _after_flock(self, words: list[str]) -> list[str]:
        while words and words[0].startswith("-"):
            words = words[2:] if words[0] in ("-w", "--wait", "--timeout", "-E", "--conflict-exit-code") else words[1:]
        if len(words) > 1:
            self.lock = words[0]
        return words[1:]


def _without_comment(line: str) -> str:
    masked = _QUOTED.sub(lambda found: "x" * len(found[0]), line)
    return line[: found.start()] if (found := re.search(r"\s#", masked)) else line
