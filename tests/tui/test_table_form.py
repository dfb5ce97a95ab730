"""The form that opens a user's table shows the audit's questions and accepts the answers."""

import numpy as np
import pandas as pd
from screen import run_app


async def test_table_form_questions_can_be_read_and_answered_at_80_by_24(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"time": rng.integers(1, 900, 60), "status": rng.integers(0, 2, 60)})
    column_names = ["first", "second", "third", "last"]
    for name in column_names:
        table[name] = np.r_[-999, rng.integers(20, 70, 59)]
    table.to_csv(tmp_path / "trial.csv", index=False)
    async with run_app() as user:
        await user.press_keys("o")
        user.type_text(str(tmp_path / "trial.csv"))
        await user.press_keys("down")
        await user.submit_text("time")
        assert await user.wait_for_text("family = linear")
        assert "missing = last=-999" not in user.unwrapped_text
        await user.press_keys("pagedown", "pagedown")
        assert await user.wait_for_text("missing = last=-999")

        await user.press_keys(*["down"] * 7)
        user.type_text(", ".join(f"{name}=-999" for name in column_names))
        await user.press_keys("down")
        await user.submit_text("linear")
        await user.wait_until(lambda: "Open your own table" not in user.unwrapped_text)
        assert await user.wait_for_text("trial.csv")
