"""The status line, on a terminal and in a log."""

import io
import threading

from kseq2seq.common import progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.has_status = lambda: is_terminal, threading.Event()

    def write(self, text):
        if "Reading" in text:
            self.has_status.set()
        return super().write(text)


def shown(monkeypatch, is_terminal):
    monkeypatch.setenv("COLUMNS", "11")
    monkeypatch.setenv("TERM", "xterm")
    for name in ("_SECONDS_ON_A_TERMINAL", "_SECONDS_IN_A_LOG"):
        monkeypatch.setattr(progress, name, 0.01)
    screen = Screen(is_terminal)
    with progress.Progress(screen, "Reading the pairs") as status:
        assert screen.has_status.wait(30)
        status.say("[red]a\tline that stays whole")
    return screen.getvalue()


def test_a_terminal_gets_a_status_that_fits_and_is_erased(monkeypatch):
    text, erase = shown(monkeypatch, is_terminal=True), "\x1b[0K"
    assert f"Reading th\r{erase}[red]a\tline that stays whole\n" in text
    assert text.endswith(erase)


def test_a_log_gets_plain_lines(monkeypatch):
    text = shown(monkeypatch, is_terminal=False)
    assert text.startswith("Reading the pairs (")
    assert "[red]a\tline that stays whole" in text.splitlines()
    assert not {"\x1b", "\r"} & set(text)
