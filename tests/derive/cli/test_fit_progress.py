"""The progress display appears on a terminal, and only while the work is slow."""

import io
import sys
import threading

import pytest

from derive.cli import output


class FakeStderr(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal = is_terminal
        self.label_written = threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        if "Fitting [a]" in text:
            self.label_written.set()
        return super().write(text)


def replace_stderr(monkeypatch, *, is_terminal, delay_seconds):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(output, "PROGRESS_DELAY_SECONDS", delay_seconds)
    monkeypatch.setattr(sys, "stderr", stderr := FakeStderr(is_terminal))
    return stderr


def test_progress_is_shown_and_cursor_restored_on_exception(monkeypatch):
    stderr = replace_stderr(monkeypatch, is_terminal=True, delay_seconds=0)
    with pytest.raises(KeyboardInterrupt), output.show_progress("Fitting [a]"):
        assert stderr.label_written.wait(30)
        raise KeyboardInterrupt
    assert stderr.getvalue().rindex("\x1b[?25h") > stderr.getvalue().rindex("\x1b[?25l")
    assert sys.stderr is stderr


@pytest.mark.parametrize(("is_terminal", "delay_seconds"), [(True, 60), (False, 0)])
def test_progress_is_hidden_before_delay_and_on_pipes(monkeypatch, is_terminal, delay_seconds):
    stderr = replace_stderr(monkeypatch, is_terminal=is_terminal, delay_seconds=delay_seconds)
    with output.show_progress("Fitting [a]"):
        stderr.label_written.wait(0.3)
    assert not stderr.getvalue()
