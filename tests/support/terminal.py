"""`sika chat` in a pseudo-terminal, with an emulator that says what a person would see."""

import time

import pexpect
import pyte

from support.server import SIKA, clean_environment

CTRL_C, CTRL_D, CTRL_U = "\x03", "\x04", "\x15"
_PROMPT_ENDS = "\x1b[?2004l"  # Bracketed paste goes off.


class Terminal:
    def __init__(self, folder, url, token, *arguments, rows=24, columns=80):
        environment = clean_environment(SIKA_TOKEN=token, TERM="xterm-256color", TZ="Asia/Tokyo")
        for name in ("COLUMNS", "LINES", "NO_COLOR"):
            environment.pop(name, None)
        self.process = pexpect.spawn(
            SIKA[0],
            [*SIKA[1:], "chat", "--url", url, *arguments],
            cwd=folder,
            env=environment,
            dimensions=(rows, columns),
            encoding="utf-8",
        )
        self.process.delaybeforesend = None
        self.raw = ""
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self.screen.write_process_input = self.process.send
        self._stream = pyte.Stream(self.screen)

    @property
    def text(self):
        """The screen, with all that has scrolled off it."""
        rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
        columns = range(self.screen.columns)
        return "\n".join("".join(row[x].data for x in columns).rstrip() for row in rows).rstrip()

    def type(self, keys):
        self.process.send(keys)

    def enter(self, line, at=">"):
        """Waits for the prompt `at`, and answers it."""
        self.wait_at(at)
        taken = self.raw.count(_PROMPT_ENDS)
        self.type(f"{line}\r")
        self._read_until(lambda: self.raw.count(_PROMPT_ENDS) > taken, f"{line!r} being taken")

    def wait_at(self, prompt):
        self._read_until(lambda: self._is_at(prompt), f"the prompt {prompt!r}")

    def wait_for(self, text):
        self._read_until(lambda: text in self.text, repr(text))

    def exit_status(self):
        self._read_until(lambda: False, "the end", may_end=True)
        self.process.close()
        return self.process.exitstatus

    def close(self):
        self.process.close(force=True)

    def _is_at(self, prompt):
        cursor = self.screen.cursor
        line = "".join(self.screen.buffer[cursor.y][x].data for x in range(self.screen.columns)).rstrip()
        return line.endswith(prompt) and (prompt != ">" or line == prompt)

    def _read_until(self, check, what, *, may_end=False):
        deadline = time.monotonic() + 60
        while not check():
            assert time.monotonic() < deadline, f"Never saw {what}:\n{self.text}"
            try:
                data = self.process.read_nonblocking(65536, timeout=1)
            except pexpect.TIMEOUT:
                continue
            except pexpect.EOF:
                assert may_end, f"It ended before {what}:\n{self.text}"
                return
            self.raw += data
            self._stream.feed(data)
