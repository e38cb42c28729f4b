"""Lets tests run what the docs show."""

import re

from programs import ROOT


def code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
