from tests.crashes import WORK, Crashes


def test_a_kill_in_any_kind_of_work_loses_nothing_and_the_studio_starts(tmp_path):
    crashes = Crashes(tmp_path, seed=0)
    *first, last = WORK
    for work in first:
        crashes.kill(work)
        crashes.check()
    crashes.kill(last)
    crashes.start_the_studio()
    crashes.check()
