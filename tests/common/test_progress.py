import time

from opjoule.common import progress


def test_progress_goes_to_the_log_in_whole_lines(monkeypatch, caplog, capsys):
    caplog.set_level("INFO")
    progress.Progress("Quick", 10).advance()
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0.001)
    work = progress.Progress("Work", 2000, done=1000)
    time.sleep(0.002)
    work.advance("a note", steps=3)
    (line,) = caplog.messages
    assert line.startswith("Work: 1,003/2,000, ") and line.endswith(" left, a note")
    assert work.done == 1003 and capsys.readouterr() == ("", "")
