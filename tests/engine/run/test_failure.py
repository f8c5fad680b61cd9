from dataclasses import asdict

from driftbatch.engine.store.outcomes import Failure


def test_a_cause_is_shown_as_one_short_line_and_kept_whole():
    failure = Failure({"seed": 3}, "TypingError: no match\n\n  File x.py\n" + "detail " * 200)
    assert str(failure).startswith("seed=3: TypingError: no match File x.py detail")
    assert str(failure).endswith(" …")
    assert len(str(failure)) == len("seed=3: ") + 160
    assert asdict(failure)["cause"].count("detail") == 200


def test_a_short_cause_is_shown_whole():
    assert str(Failure({}, "it overflowed.")) == "the only cell: it overflowed."
