import threading

from spooflens.core.media.pixel_budget import PixelBudget


def test_image_over_budget_blocks_other_threads():
    budget, entered = PixelBudget(100), threading.Event()

    def decode():
        with budget.acquire(1):
            entered.set()

    with budget.acquire(260), budget.acquire(260):
        threading.Thread(target=decode).start()
        assert not entered.wait(0.1)
    assert entered.wait(60)
