from marginkit.testing import grade


def test_exercise(check, answers):
    assert check.__name__ in answers, f"The notebook does not define {check.__name__}."
    verdict = grade(check, answers[check.__name__])
    assert verdict.ok, verdict.message
